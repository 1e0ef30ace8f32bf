#include "models/routing/draw.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace moesim {

void TokenBatch::push_back(const TokenKeys& keys) {
  own.push_back(keys.own);
  run.push_back(keys.run);
  favourite.push_back(keys.favourite);
  table.push_back(keys.table);
  replay.push_back(keys.replay);
}

void TokenBatch::clear() {
  for (auto* column : {&own, &run, &favourite, &table, &replay}) column->clear();
}

void fill_alias_table(std::span<const double> weights, std::span<std::uint32_t> table) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const auto heaviest = static_cast<std::uint32_t>(
      std::max_element(weights.begin(), weights.end()) - weights.begin());
  std::vector<double> height(table.size());
  std::vector<std::uint32_t> low;
  std::vector<std::uint32_t> high;
  for (std::uint32_t i = 0; i < table.size(); ++i) {
    if (i < weights.size() && total > 0) height[i] = weights[i] / total * table.size();
    (height[i] < 1 ? low : high).push_back(i);
    table[i] = height[i] > 0 ? i : heaviest;  // a full column is its own alias
  }
  while (!low.empty() && !high.empty()) {
    const std::uint32_t column = low.back();
    const std::uint32_t donor = high.back();
    low.pop_back();
    table[column] = static_cast<std::uint32_t>(height[column] * 65536) << 16 | donor;
    height[donor] -= 1 - height[column];
    if (height[donor] < 1) {
      high.pop_back();
      low.push_back(donor);
    }
  }
}

void draw_top_k_scalar(const DrawRules& rules, const TokenBatch& tokens, int k, ExpertId* choices) {
  const std::size_t count = tokens.size();
  std::array<std::uint32_t, kMaxRoutedExperts> seen_by;
  std::fill_n(seen_by.begin(), std::size_t{1} << rules.table_bits, ~0U);
  for (std::size_t t = 0; t < count; ++t) {
    const TokenKeys token = tokens[t];
    std::uint32_t open_groups = 0;
    std::uint32_t opened = 0;
    int found = 0;
    for (int index = 0; found < k && index < rules.max_draws; ++index) {
      const ExpertId expert = draw_expert(rules, token, index);
      const std::uint32_t group = 1U << rules.group_of(expert);
      const bool opens = ((open_groups & group) == 0) & (opened < rules.groups_per_token);
      open_groups |= either(opens, group, 0);
      opened += opens;
      choices[found * count + t] = expert;
      found += (seen_by[expert] != t) & ((open_groups & group) != 0);
      seen_by[expert] = t;
    }
    if (found < k) choices[(k - 1) * count + t] = kNoExpert;
  }
}

}  // namespace moesim
