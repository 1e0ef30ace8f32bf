#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/lines.hpp"
#include "models/routing/recordings.hpp"
#include "models/routing/routed_experts.hpp"
#include "models/routing/token_table.hpp"

namespace moesim {
namespace {

struct TokenOrigin {
  std::size_t request = 0;  // in order of first appearance
  double position = 0;
  std::size_t index = 0;  // in the file
  std::int64_t line = 0;
};

// Everything that a file lists, before its tokens are put in order and its dense layers left out.
struct RawTrace {
  RoutedExperts routed;
  std::vector<TokenOrigin> tokens;
  std::map<std::string, std::size_t> requests;

  std::span<const std::int32_t> values(const TokenOrigin& token) const {
    return std::span(routed.values).subspan(token.index * routed.per_token, routed.per_token);
  }

  void add(const RoutedExperts& more, const std::string& request, double position,
           const LineReader& lines) {
    append_tokens(routed, more, {lines.place()});
    const std::size_t number = requests.emplace(request, requests.size()).first->second;
    for (std::size_t i = 0; i < more.values.size() / more.per_token; ++i) {
      tokens.push_back({number, position, tokens.size(), lines.line_number()});
    }
  }
};

void add_record(RawTrace& raw, const Json& record, const LineReader& lines) {
  const Place place{lines.place()};
  if (record.contains("experts")) {
    const Json position = record.value("pos", Json(0));
    if (!position.is_number()) place.fail("pos must be a number");
    return raw.add(read_token_experts(record["experts"], place),
                   record.value("request", Json()).dump(), position, lines);
  }
  const std::vector<RoutedExperts> replies = read_response_experts(record, place);
  if (replies.empty()) {
    place.fail(
        "has neither \"experts\" nor routed_experts; start the engine with "
        "--enable-return-routed-experts");
  }
  for (const RoutedExperts& reply : replies) {
    raw.add(reply, fmt::format("reply {}", raw.requests.size()), 0, lines);
  }
}

// One record a line, or one indented document that is a record or a list of them.
RawTrace read_raw_trace(const Path& file, Warnings& warnings) {
  RawTrace raw;
  LineReader lines(file);
  while (const auto line = lines.next()) {
    std::string text(trimmed(*line));
    if (text.empty()) continue;
    if (!Json::accept(text)) {
      const std::string place = lines.place();
      auto more = lines.next();
      if (!more && !raw.tokens.empty()) {
        warnings.push_back(place + " is cut off, and was left out.");
        break;
      }
      if (!raw.tokens.empty()) parse_json(text, place);
      for (; more; more = lines.next()) text.append("\n").append(*more);
    }
    const Json document = parse_json(text, lines.place());
    if (!document.is_array()) add_record(raw, document, lines);
    for (std::size_t i = 0; document.is_array() && i < document.size(); ++i) {
      add_record(raw, document[i], lines);
    }
  }
  return raw;
}

bool is_unrouted(std::span<const std::int32_t> values) { return std::ranges::max(values) <= 0; }

bool is_selection(std::span<const std::int32_t> values) {
  std::vector<std::int32_t> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  return sorted.front() >= 0 && sorted.back() <= UINT16_MAX &&
         std::ranges::adjacent_find(sorted) == sorted.end();
}

// Where each MoE layer starts among a token's values. Engines fill dense layers with 0 or -1.
std::vector<std::size_t> moe_offsets(const RawTrace& raw, std::size_t top_k) {
  constexpr std::size_t kEnoughToTell = 32;  // with k = 1, a few zeros may be real choices
  std::vector<std::size_t> offsets;
  for (std::size_t offset = 0; offset < raw.routed.per_token; offset += top_k) {
    const auto unrouted = [&](const TokenOrigin& token) {
      const auto values = raw.values(token).subspan(offset, top_k);
      return is_unrouted(values) && (!is_selection(values) || raw.tokens.size() >= kEnoughToTell);
    };
    if (!std::ranges::all_of(raw.tokens, unrouted)) offsets.push_back(offset);
  }
  return offsets;
}

const TokenOrigin* first_bad_token(const RawTrace& raw, std::size_t top_k) {
  const std::vector<std::size_t> offsets = moe_offsets(raw, top_k);
  for (const TokenOrigin& token : raw.tokens) {
    for (const std::size_t offset : offsets) {
      if (!is_selection(raw.values(token).subspan(offset, top_k))) return &token;
    }
  }
  return nullptr;
}

// A run longer than k spans two layers, and so sooner or later lists an expert twice.
std::size_t infer_top_k(const RawTrace& raw) {
  std::size_t top_k = std::min<std::size_t>(raw.routed.per_token, 64);
  while (top_k > 1 && (raw.routed.per_token % top_k != 0 || first_bad_token(raw, top_k))) --top_k;
  return top_k;
}

TokenTrace pack_trace(RawTrace raw, std::size_t top_k) {
  const std::vector<std::size_t> offsets = moe_offsets(raw, top_k);
  std::ranges::stable_sort(raw.tokens, {},
                           [](const TokenOrigin& t) { return std::pair(t.request, t.position); });
  TokenTrace trace{static_cast<int>(offsets.size()), static_cast<int>(top_k)};
  for (std::size_t i = 0; i < raw.tokens.size(); ++i) {
    if (i == 0 || raw.tokens[i].request != raw.tokens[i - 1].request) {
      trace.request_starts.push_back(i);
    }
    for (const std::size_t offset : offsets) {
      const auto chosen = raw.values(raw.tokens[i]).subspan(offset, top_k);
      trace.experts.insert(trace.experts.end(), chosen.begin(), chosen.end());
    }
  }
  trace.request_starts.push_back(raw.tokens.size());
  return trace;
}

}  // namespace

TokenTrace read_token_trace(const Path& file, Warnings& warnings) {
  if (detail::is_token_table(file)) return detail::read_token_table(file);
  RawTrace raw = read_raw_trace(file, warnings);
  const std::size_t blank = std::erase_if(raw.tokens, [&](const TokenOrigin& token) {
    return raw.routed.top_k != 1 && is_unrouted(raw.values(token));
  });
  if (blank > 0) {
    warnings.push_back(
        fmt::format("{}: {} tokens have no routing, as after a prefix-cache hit, and "
                    "were left out.",
                    file.string(), blank));
  }
  const std::size_t top_k = raw.routed.top_k > 0 ? raw.routed.top_k : infer_top_k(raw);
  if (raw.tokens.empty() || moe_offsets(raw, top_k).empty()) {
    throw InputError(file.string(), "holds no routed tokens; see docs/routing.md for the formats");
  }
  if (raw.routed.top_k == 0) {
    warnings.push_back(
        fmt::format("{} does not say how many experts a token chooses; it looks like "
                    "{}. Add \"top_k\" to a response to settle it.",
                    file.string(), top_k));
  }
  if (const TokenOrigin* bad = first_bad_token(raw, top_k)) {
    throw InputError(
        fmt::format("{}: line {}", file.string(), bad->line),
        fmt::format("each layer must list {} different experts from 0 to 65535", top_k));
  }
  return pack_trace(std::move(raw), top_k);
}

}  // namespace moesim
