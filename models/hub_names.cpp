#include "models/hub_names.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/string.hpp>
#include <cctype>

#include "core/lines.hpp"
#include "models/model.hpp"

namespace moesim::detail {
namespace {

using NameWords = std::vector<std::string>;
using NamePair = std::pair<std::string_view, std::string_view>;

// Checkpoints taken to have the shape of one in the catalog. An assumption: not every pair has been
// compared config by config.
constexpr auto kSameShapes = std::to_array<NamePair>({{"deepseek-v3.1", "deepseek-v3"},
                                                      {"llama-3.3-70b", "llama-3.1-70b"},
                                                      {"glm-4.6", "glm-4.5"},
                                                      {"glm-4.7", "glm-4.5"},
                                                      {"glm-5.1", "glm-5"},
                                                      {"minimax-m2.1", "minimax-m2"},
                                                      {"qwen3-coder-30b-a3b", "qwen3-30b-a3b"}});

constexpr auto kFormatWords =
    std::to_array<std::pair<std::string_view, Dtype>>({{"bf16", Dtype::kBf16},
                                                       {"fp8", Dtype::kFp8},
                                                       {"ptpc", Dtype::kFp8},
                                                       {"fp4", Dtype::kNvfp4},
                                                       {"nvfp4", Dtype::kNvfp4},
                                                       {"mxfp4", Dtype::kMxfp4},
                                                       {"awq", Dtype::kInt4},
                                                       {"gptq", Dtype::kInt4},
                                                       {"int4", Dtype::kInt4},
                                                       {"w4a16", Dtype::kInt4},
                                                       {"w4afp8", Dtype::kInt4},
                                                       {"int8", Dtype::kInt8},
                                                       {"w8a8", Dtype::kInt8}});

constexpr auto kTrainingWords = std::to_array<std::string_view>(
    {"instruct", "chat", "it", "base", "thinking", "hf", "pt", "exp", "preview", "terminus",
     "speciale", "dynamic", "block", "quantized", "mtp", "kv"});

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789.") == std::string_view::npos;
}

// Such as 17b, a22b and 128e.
bool is_size(std::string_view word) {
  if (word.starts_with('a')) word.remove_prefix(1);
  return (word.ends_with('b') || word.ends_with('e')) &&
         all_digits(word.substr(0, word.size() - 1));
}

NameWords words_of_name(std::string_view name) {
  NameWords words;
  boost::split(words, boost::to_lower_copy(std::string(name)), boost::is_any_of("-_"),
               boost::token_compress_on);
  return words;
}

// A date, a version or a format changes no shape. Nor does a size, where the catalog's name has
// none.
std::optional<HubModel> match(const NameWords& words, std::string_view known,
                              std::string_view in_catalog) {
  constexpr std::size_t kDateDigits = 4;
  const NameWords own = words_of_name(known);
  const auto found = std::search(words.begin(), words.end(), own.begin(), own.end());
  if (found == words.end() || std::ranges::count(words, "distill") > 0) return {};
  HubModel model{std::string(in_catalog)};
  for (auto word = found + std::ssize(own); word != words.end(); ++word) {
    std::string_view last = *word;
    if (last.starts_with("quantized.")) last.remove_prefix(last.find('.') + 1);
    if (const auto* format =
            std::ranges::find(kFormatWords, last, &std::pair<std::string_view, Dtype>::first);
        format != kFormatWords.end()) {
      model.dtype = format->second;
    } else if (!(all_digits(last) && last.size() >= kDateDigits) &&
               !(last.starts_with('v') && all_digits(last.substr(1))) &&
               std::ranges::count(kTrainingWords, last) == 0 &&
               !(is_size(last) && std::ranges::none_of(own, is_size))) {
      return {};
    }
  }
  return model;
}

}  // namespace

std::optional<HubModel> find_hub_model(std::string_view name) {
  std::vector<NamePair> known(kSameShapes.begin(), kSameShapes.end());
  for (const std::string_view each : model_catalog().names()) known.emplace_back(each, each);
  NameWords parts;
  boost::split(parts, name, boost::is_any_of("/:@"));
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    for (const auto& [alias, in_catalog] : known) {
      if (std::optional<HubModel> model = match(words_of_name(*part), alias, in_catalog))
        return model;
    }
  }
  return {};
}

}  // namespace moesim::detail
