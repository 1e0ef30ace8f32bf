#include "calibration/importers/routing_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/lines.hpp"
#include "models/routing/token_table.hpp"

namespace moesim {
namespace {

enum class Recording { kNone, kCounts, kTokens };

Recording recording_in(const Path& file) {
  if (std::filesystem::is_directory(file)) return Recording::kNone;
  if (file.extension() == ".pt") return Recording::kCounts;
  if (detail::is_token_table(file)) return Recording::kTokens;
  LineReader lines(file);
  bool in_json = false;
  while (const auto line = lines.next()) {
    const std::string_view text = trimmed(*line);
    if (!in_json && (text.empty() || text.starts_with("//"))) continue;
    in_json = in_json || text.starts_with('{') || text.starts_with('[');
    if (!in_json) break;
    const auto has = [&](std::string_view key) { return text.find(key) != text.npos; };
    if (has("\"logical_count\"")) return Recording::kCounts;
    if (has("\"experts\":") || has("routed_experts\"")) return Recording::kTokens;
  }
  return Recording::kNone;
}

void add_counts(const Path& file, std::vector<ExpertLoad>& counts) {
  ExpertLoad& load = counts.emplace_back(read_counts(file));
  std::erase_if(load, [](const auto& layer) { return std::ranges::max(layer) == 0; });
  if (load.size() == counts[0].size() && load[0].size() == counts[0][0].size()) return;
  throw InputError(file.string(),
                   fmt::format("counts {} experts in {} layers, and the first file {} in {}; give "
                               "recordings of one model",
                               load[0].size(), load.size(), counts[0][0].size(), counts[0].size()));
}

void add_trace(const Path& file, std::optional<TokenTrace>& joined, Warnings& warnings) {
  TokenTrace trace = read_token_trace(file, warnings);
  if (!joined) {
    joined = std::move(trace);
    return;
  }
  if (trace.layers != joined->layers || trace.top_k != joined->top_k) {
    throw InputError(file.string(),
                     fmt::format("chooses {} experts in {} layers, and the first file {} in {}; "
                                 "give recordings of one model",
                                 trace.top_k, trace.layers, joined->top_k, joined->layers));
  }
  const std::size_t before = joined->tokens();
  joined->request_starts.pop_back();
  for (const std::size_t start : trace.request_starts) {
    joined->request_starts.push_back(before + start);
  }
  joined->experts.insert(joined->experts.end(), trace.experts.begin(), trace.experts.end());
}

}  // namespace

bool holds_routing(const std::vector<Path>& files) {
  return std::ranges::any_of(
      files, [](const Path& file) { return recording_in(file) != Recording::kNone; });
}

RoutingRecordings read_routing_files(const std::vector<Path>& files, Warnings& warnings) {
  RoutingRecordings recordings;
  const Recording first = recording_in(files.at(0));
  for (const Path& file : files) {
    const Recording kind = recording_in(file);
    if (kind != first || kind == Recording::kNone) {
      throw InputError(file.string(),
                       "is of another kind than the other files; fit timings, routing counts and "
                       "token traces one kind at a time");
    }
    if (kind == Recording::kCounts) add_counts(file, recordings.counts);
    if (kind == Recording::kTokens) add_trace(file, recordings.trace, warnings);
  }
  return recordings;
}

}  // namespace moesim
