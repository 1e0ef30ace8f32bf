#pragma once

#include "calibration/kernels/portable/team.hpp"

namespace moesim::kernels {

template <class Team>
MOESIM_PORTABLE float log_sum_exp(const float* values, int count, float factor, const Team& team) {
  float top = -INFINITY;
  for (int i = team.rank(); i < count; i += team.size()) top = fmaxf(top, values[i] * factor);
  top = team.max(top);
  float total = 0;
  for (int i = team.rank(); i < count; i += team.size()) total += expf(values[i] * factor - top);
  return top + logf(team.sum(total));
}

// Softmax or sigmoid, the group limit, top-k and renormalisation, for one token a job.
struct SelectExperts {
  static constexpr int kTeam = kWarp;
  static constexpr int kMaxGroups = 32;

  Tensor logits;  // float
  Tensor scores;  // float; scratch
  bool sigmoid = false;
  bool renormalise = true;
  float temperature = 1;
  const float* bias = nullptr;  // counts in the choice, but not in the gate weight
  int groups = 1;               // with a bias a group scores its two best, and otherwise its best
  int groups_per_token = 1;
  int top_k = 0;
  int depth = 0;           // top_k, and next-best experts after them
  int* ranking = nullptr;  // [token][depth], best first; kNone where the candidates end
  float* gates = nullptr;  // [token][top_k]

  std::int64_t jobs() const { return logits.rows; }

  template <class Team>
  MOESIM_PORTABLE void operator()(int token, const Team& team) const {
    const int experts = logits.columns;
    const float* logit = logits.floats(token);
    const float factor = 1 / temperature;
    const float shift = sigmoid ? 0 : log_sum_exp(logit, experts, factor, team);
    // Each member reads back only the scores that it wrote, so none waits for another.
    float* score = scores.floats(token);
    for (int e = team.rank(); e < experts; e += team.size()) {
      score[e] = probability(logit[e] * factor, shift) + (bias != nullptr ? bias[e] : 0);
    }
    if (groups_per_token < groups) close_groups(score, team);
    std::uint64_t last = ~std::uint64_t{0};
    float total = 0;
    for (int place = 0; place < depth; ++place) {
      last = best_below(last, score, 0, experts, team);
      const int expert = last == 0 ? kNone : index_of(last);
      if (team.rank() != 0) continue;
      ranking[static_cast<std::size_t>(token) * depth + place] = expert;
      if (place >= top_k) continue;
      const float gate = expert == kNone ? 0 : probability(logit[expert] * factor, shift);
      gates[token * top_k + place] = gate;
      total += gate;
    }
    if (team.rank() != 0 || !renormalise || total == 0) return;
    for (int slot = 0; slot < top_k; ++slot) gates[token * top_k + slot] /= total;
  }

  MOESIM_PORTABLE float probability(float logit, float shift) const {
    return sigmoid ? 1 / (1 + expf(-logit)) : expf(logit - shift);
  }

  // The first expert from `begin` on that is this member's.
  template <class Team>
  MOESIM_PORTABLE static int own_from(int begin, const Team& team) {
    return begin + (team.rank() + team.size() - begin % team.size()) % team.size();
  }

  // The highest key under `limit` among the candidates from `begin` to `end`, or 0.
  template <class Team>
  MOESIM_PORTABLE static std::uint64_t best_below(std::uint64_t limit, const float* score,
                                                  int begin, int end, const Team& team) {
    std::uint64_t best = 0;
    for (int e = own_from(begin, team); e < end; e += team.size()) {
      const std::uint64_t key = ranked(score[e], e);
      if (score[e] != -INFINITY && key < limit && key > best) best = key;
    }
    return team.max(best);
  }

  // Takes the experts of the groups that lose out of the running.
  template <class Team>
  MOESIM_PORTABLE void close_groups(float* score, const Team& team) const {
    const int size = logits.columns / groups;
    std::uint64_t merit[kMaxGroups];
    for (int group = 0; group < groups; ++group) {
      const int begin = group * size;
      const std::uint64_t first = best_below(~std::uint64_t{0}, score, begin, begin + size, team);
      const std::uint64_t second =
          bias != nullptr ? best_below(first, score, begin, begin + size, team) : 0;
      merit[group] = ranked(value_of(first) + (second != 0 ? value_of(second) : 0), group);
    }
    for (int group = 0; group < groups; ++group) {
      int better = 0;
      for (int other = 0; other < groups; ++other) better += merit[other] > merit[group] ? 1 : 0;
      if (better < groups_per_token) continue;
      for (int e = own_from(group * size, team); e < (group + 1) * size; e += team.size())
        score[e] = -INFINITY;
    }
  }
};

// The router-health measures of models/routing/health.hpp, in three passes.
struct Health {
  Tensor logits;
  const int* ranking = nullptr;
  int depth = 0;
  int top_k = 0;
  Tensor by_token;   // float [token][logsumexp, entropy]
  Tensor by_expert;  // float [expert][mean probability, share of the selections]
  Tensor measures;   // float [1][hard balance, soft balance, z-loss, entropy]
};

struct TokenHealth : Health {
  static constexpr int kTeam = kWarp;
  std::int64_t jobs() const { return logits.rows; }

  template <class Team>
  MOESIM_PORTABLE void operator()(int token, const Team& team) const {
    const float* logit = logits.floats(token);
    const float shift = log_sum_exp(logit, logits.columns, 1, team);
    float entropy = 0;
    for (int e = team.rank(); e < logits.columns; e += team.size()) {
      entropy -= expf(logit[e] - shift) * (logit[e] - shift);
    }
    entropy = team.sum(entropy);
    if (team.rank() != 0) return;
    by_token.floats(token)[0] = shift;
    by_token.floats(token)[1] = entropy;
  }
};

struct ExpertHealth : Health {
  static constexpr int kTeam = 256;
  std::int64_t jobs() const { return logits.columns; }

  template <class Team>
  MOESIM_PORTABLE void operator()(int expert, const Team& team) const {
    float probability = 0;
    int chosen = 0;
    for (int token = team.rank(); token < logits.rows; token += team.size()) {
      probability += expf(logits.floats(token)[expert] - by_token.floats(token)[0]);
      const int* choices = ranking + static_cast<std::size_t>(token) * depth;
      for (int slot = 0; slot < top_k; ++slot) chosen += choices[slot] == expert ? 1 : 0;
    }
    probability = team.sum(probability);
    chosen = team.sum(chosen);
    if (team.rank() != 0) return;
    by_expert.floats(expert)[0] = probability / logits.rows;
    by_expert.floats(expert)[1] = static_cast<float>(chosen) / (logits.rows * top_k);
  }
};

struct LayerHealth : Health {
  static constexpr int kTeam = 256;
  std::int64_t jobs() const { return 1; }

  template <class Team>
  MOESIM_PORTABLE void operator()(int /*job*/, const Team& team) const {
    float sums[4] = {};
    for (int expert = team.rank(); expert < logits.columns; expert += team.size()) {
      const float* row = by_expert.floats(expert);
      sums[0] += logits.columns * row[0] * row[1];
      sums[1] += logits.columns * row[0] * row[0];
    }
    for (int token = team.rank(); token < logits.rows; token += team.size()) {
      const float* row = by_token.floats(token);
      sums[2] += row[0] * row[0] / logits.rows;
      sums[3] += row[1] / logits.rows;
    }
    MOESIM_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float total = team.sum(sums[i]);
      if (team.rank() == 0) measures.floats(0)[i] = total;
    }
  }
};

// The augmented router's input: the token, the embedding of the expert that it last used, that of
// its position, and the mean of the tokens just before it.
struct AugmentInput {
  static constexpr int kTeam = 1;
  static constexpr int kParts = 4;
  static constexpr int kHistory = 3;

  Tensor input;
  Tensor expert_embeddings;
  Tensor position_embeddings;
  const int* last_expert = nullptr;
  Tensor output;  // kParts times as wide

  std::int64_t jobs() const { return std::int64_t{input.rows} * input.chunks(); }

  MOESIM_PORTABLE void operator()(int job, Solo /*team*/) const {
    const int chunks = input.chunks();
    const int token = job / chunks;
    const int chunk = job % chunks;
    const int history = least(token, kHistory);
    Chunk mean{};
    for (int back = 1; back <= history; ++back) {
      const Chunk earlier = input.load(token - back, chunk);
      MOESIM_UNROLL
      for (int i = 0; i < Chunk::kValues; ++i) mean.value[i] += earlier.value[i] / history;
    }
    output.store(token, chunk, input.load(token, chunk));
    output.store(token, chunks + chunk, expert_embeddings.load(last_expert[token], chunk));
    output.store(token, 2 * chunks + chunk, position_embeddings.load(token, chunk));
    output.store(token, 3 * chunks + chunk, mean);
  }
};

}  // namespace moesim::kernels
