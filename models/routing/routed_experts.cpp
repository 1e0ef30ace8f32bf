#include "models/routing/routed_experts.hpp"

#include <fmt/core.h>

#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

namespace moesim {
namespace {

std::string decode_base64(std::string_view text, const Place& place) {
  namespace it = boost::archive::iterators;
  using Decoder = it::transform_width<it::binary_from_base64<const char*>, 8, 6>;
  text = text.substr(0, text.find('='));
  std::string bytes(text.size() * 6 / 8, '\0');
  try {
    std::copy_n(Decoder(text.data()), bytes.size(), bytes.begin());
  } catch (const it::dataflow_exception&) {
    place.fail("routed_experts is not base64; save the response as the engine sent it");
  }
  return bytes;
}

template <class Integer>
std::vector<std::int32_t> unpack(std::string_view bytes) {
  std::vector<std::int32_t> values(bytes.size() / sizeof(Integer));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Integer value{};
    std::memcpy(&value, bytes.data() + i * sizeof value, sizeof value);
    values[i] = value;
  }
  return values;
}

constexpr std::string_view kNumpyMagic = "\x93NUMPY";

// vLLM sends a .npy file: a line of text that gives the type and shape, then the values.
RoutedExperts read_numpy(std::string_view bytes, const Place& place) {
  const std::size_t start = std::min(bytes.find("{'descr'"), bytes.size());
  const std::size_t end = std::min(bytes.find('\n', start), bytes.size() - 1);
  const std::string header(bytes.substr(start, end - start));
  std::array<char, 3> type{};
  std::size_t tokens = 0;
  unsigned layers = 0;
  unsigned top_k = 0;
  const int found = std::sscanf(
      header.c_str(), "{'descr': '%*1[<|]%2s', 'fortran_order': False, 'shape': (%12zu, %5u, %5u)",
      type.data(), &tokens, &layers, &top_k);
  RoutedExperts routed{{}, std::size_t{layers} * top_k, top_k};
  const std::string_view data = bytes.substr(end + 1);
  const std::string_view name = type.data();
  if (name == "u1") routed.values = unpack<std::uint8_t>(data);
  if (name == "u2") routed.values = unpack<std::uint16_t>(data);
  if (name == "i2") routed.values = unpack<std::int16_t>(data);
  if (name == "i4") routed.values = unpack<std::int32_t>(data);
  if (found != 4 || routed.per_token == 0 || routed.values.size() % routed.per_token != 0 ||
      routed.values.size() / routed.per_token != tokens) {
    place.fail(
        "routed_experts must be a whole [token][layer][k] array of uint8, uint16 or int32; "
        "save the response as the engine sent it");
  }
  return routed;
}

const Json& member(const Json& object, const char* key) {
  static const Json absent;
  return object.contains(key) ? object[key] : absent;
}

std::size_t count_in(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_number_unsigned() ? value.get<std::uint32_t>() : 0;
}

// SGLang sends bare int32 values for every token but the last.
RoutedExperts read_bare(std::string_view bytes, const Json& response, const Place& place) {
  const Json& usage = member(response, response.contains("meta_info") ? "meta_info" : "usage");
  const std::size_t tokens =
      count_in(usage, "prompt_tokens") + count_in(usage, "completion_tokens");
  RoutedExperts routed{unpack<std::int32_t>(bytes), 0, count_in(response, "top_k")};
  if (tokens > 1) routed.per_token = routed.values.size() / (tokens - 1);
  if (routed.per_token == 0 || routed.per_token * (tokens - 1) * 4 != bytes.size() ||
      routed.per_token % std::max<std::size_t>(routed.top_k, 1) != 0) {
    place.fail(
        "routed_experts does not divide among prompt_tokens + completion_tokens - 1 tokens; "
        "save the whole response");
  }
  return routed;
}

RoutedExperts read_encoded(const Json& encoded, const Json& response, const Place& place) {
  RoutedExperts routed;
  if (encoded.is_array()) {
    for (const Json& token : encoded)
      append_tokens(routed, read_token_experts(token, place), place);
  }
  if (!encoded.is_string()) return routed;
  const std::string bytes = decode_base64(encoded.get_ref<const std::string&>(), place);
  return bytes.starts_with(kNumpyMagic) ? read_numpy(bytes, place)
                                        : read_bare(bytes, response, place);
}

}  // namespace

RoutedExperts read_token_experts(const Json& layers, const Place& place) {
  const auto require = [&](bool holds) {
    if (!holds) place.fail("experts must be a list of layers, each a list of k expert numbers");
  };
  require(layers.is_array() && !layers.empty() && !layers[0].empty());
  RoutedExperts routed{{}, layers.size() * layers[0].size(), layers[0].size()};
  for (const Json& layer : layers) {
    require(layer.is_array() && layer.size() == routed.top_k);
    for (const Json& expert : layer) {
      require(expert.is_number() && expert >= -1 && expert <= 1e9 && expert == expert.get<int>());
      routed.values.push_back(expert);
    }
  }
  return routed;
}

std::vector<RoutedExperts> read_response_experts(const Json& response, const Place& place) {
  std::vector<const Json*> holders{&member(response, "meta_info"), &member(response, "sglext")};
  for (const Json& choice : member(response, "choices")) holders.push_back(&choice);
  std::vector<RoutedExperts> replies;
  for (const Json* holder : holders) {
    const RoutedExperts reply = read_encoded(member(*holder, "routed_experts"), response, place);
    if (reply.values.empty()) continue;
    replies.push_back(read_encoded(member(response, "prompt_routed_experts"), response, place));
    append_tokens(replies.back(), reply, place);
  }
  return replies;
}

void append_tokens(RoutedExperts& whole, const RoutedExperts& more, const Place& place) {
  if (whole.values.empty()) whole = {{}, more.per_token, more.top_k};
  if (whole.top_k == 0) whole.top_k = more.top_k;
  if (more.per_token != whole.per_token || (more.top_k != 0 && more.top_k != whole.top_k)) {
    place.fail(
        "lists other numbers of layers or experts than the tokens before it; keep one "
        "model's routing in a file");
  }
  whole.values.insert(whole.values.end(), more.values.begin(), more.values.end());
}

}  // namespace moesim
