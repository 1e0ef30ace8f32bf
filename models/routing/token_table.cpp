#include "models/routing/token_table.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "core/csv.hpp"
#include "models/routing/draw.hpp"

namespace moesim::detail {
namespace {

constexpr std::string_view kLayerColumn = "Layer ID";
constexpr std::string_view kChoicesColumn = "Activated Expert IDs";

std::vector<std::uint16_t> choices_in(const CsvReader& table) {
  std::string text(table.text(kChoicesColumn));
  std::ranges::replace_if(
      text, [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
  std::istringstream numbers(text);
  std::vector<std::uint16_t> experts;
  for (int expert = 0; numbers >> expert && expert >= 0 && expert < kMaxRoutedExperts;)
    experts.push_back(expert);
  if (!numbers.eof() || experts.empty() ||
      std::set(experts.begin(), experts.end()).size() != experts.size()) {
    table.fail(kChoicesColumn, "must list different experts, such as [8, 26, 56]");
  }
  return experts;
}

}  // namespace

bool is_token_table(const Path& file) {
  try {
    const CsvReader table(file, {kLayerColumn, kChoicesColumn});
    return table.has(kLayerColumn) && table.has(kChoicesColumn);
  } catch (const InputError&) {
    return false;
  }
}

TokenTrace read_token_table(const Path& file) {
  CsvReader table(file, {kLayerColumn, kChoicesColumn});
  std::map<int, std::map<int, std::vector<std::uint16_t>>> requests;  // and in each, by layer
  TokenTrace trace{.request_starts = {0}};
  while (table.next()) {
    const std::vector<std::uint16_t> chosen = choices_in(table);
    if (requests.empty()) trace.top_k = static_cast<int>(chosen.size());
    if (std::ssize(chosen) != trace.top_k)
      table.fail(kChoicesColumn, "must list as many experts as the first row does");
    auto& all = requests[table.optional_integer("Batch Number").value_or(0)]
                        [table.integer(kLayerColumn, {0, 1e6})];
    all.insert(all.end(), chosen.begin(), chosen.end());
  }
  if (requests.empty()) throw InputError(file.string(), "holds no routed tokens; add some");
  trace.layers = static_cast<int>(requests.begin()->second.size());
  for (const auto& [number, layers] : requests) {
    const std::size_t values = layers.begin()->second.size();
    const auto differs = [&](const auto& layer) { return layer.second.size() != values; };
    if (std::ssize(layers) != trace.layers || std::ranges::any_of(layers, differs)) {
      throw InputError(file.string(), "batch " + std::to_string(number) +
                                          " lacks rows; give each token one in every layer");
    }
    for (std::size_t at = 0; at < values; at += trace.top_k) {
      for (const auto& [layer, all] : layers)
        std::copy_n(&all[at], trace.top_k, std::back_inserter(trace.experts));
    }
    trace.request_starts.push_back(trace.tokens() + values / trace.top_k);
  }
  return trace;
}

}  // namespace moesim::detail
