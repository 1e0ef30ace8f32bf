#include "workloads/traces/logged_cache.hpp"

#include <fmt/core.h>

#include "core/lines.hpp"
#include "workloads/length.hpp"

namespace moesim::detail {

std::span<const std::string_view> LoggedCache::usual_names() {
  static constexpr std::string_view kNames[] = {"cache_read_input_tokens",
                                                "usage.cache_read_input_tokens",
                                                "cached_tokens",
                                                "usage.cached_tokens",
                                                "prompt_tokens_details.cached_tokens",
                                                "usage.prompt_tokens_details.cached_tokens",
                                                "usage.input_tokens_details.cached_tokens"};
  return kNames;
}

// Anthropic's usage divides a prompt into three counts. A gateway that calls the input
// prompt_tokens is taken to give the whole prompt there, as OpenAI's usage does.
LoggedCache::LoggedCache(const Records& records, Column cached, Column input, bool chosen)
    : cached_(cached), name_(records.names()[cached.index]), chosen_(chosen) {
  constexpr std::string_view kRead = "cachereadinputtokens";
  const std::string letters = folded(name_);
  apart_ =
      letters.ends_with(kRead) && folded(records.names()[input.index]).ends_with("inputtokens");
  if (!apart_) return;
  written_ =
      records.find(letters.substr(0, letters.size() - kRead.size()) + "cachecreationinputtokens");
}

int LoggedCache::tokens_in(Records& record, Column column) {
  try {
    return record.text(column).empty() ? 0 : record.count(column, kMostTokens);
  } catch (const InputError&) {
    if (chosen_) throw;
    ++bad_cells_;
    return 0;
  }
}

LoggedCache::Prompt LoggedCache::read(Records& record, int input_tokens) {
  Prompt prompt{input_tokens, tokens_in(record, cached_)};
  if (apart_) {
    const std::int64_t written = written_ ? tokens_in(record, *written_) : 0;
    prompt.tokens = static_cast<int>(
        std::min<std::int64_t>(written + input_tokens + prompt.cached, kMostTokens));
  }
  if (prompt.tokens > 0 && prompt.cached > prompt.tokens) {
    if (chosen_) record.fail(cached_, "is more than the prompt; give the whole prompt as input");
    ++bad_cells_;
    prompt.cached = 0;
  }
  all_tokens_ += prompt.tokens;
  cached_tokens_ += std::min(prompt.cached, prompt.tokens);
  return prompt;
}

std::vector<Column> LoggedCache::columns() const {
  return written_ ? std::vector{cached_, *written_} : std::vector{cached_};
}

void LoggedCache::warn(bool replayed, Warnings& warnings) const {
  if (replayed && cached_tokens_ > 0) {
    warnings.push_back(fmt::format(
        "With prefix_cache on, hits ({:.0f}% of prompt tokens) are taken from the trace's column "
        "\"{}\", and do not respond to the size of the cache or to routing. Give hash_ids to "
        "simulate them.",
        100 * cached_tokens_ / all_tokens_, name_));
  }
  if (!replayed) {
    warnings.push_back(fmt::format(
        "The hits in the trace's column \"{}\" are not used: the trace names its blocks, so hits "
        "are simulated.",
        name_));
  }
  if (bad_cells_ == 0) return;
  warnings.push_back(
      fmt::format("{} counts of cached tokens (\"{}\") are not whole numbers within their prompts, "
                  "and are read as 0.",
                  bad_cells_, name_));
}

}  // namespace moesim::detail
