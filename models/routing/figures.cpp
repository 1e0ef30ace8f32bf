#include "models/routing/figures.hpp"

#include <algorithm>
#include <cmath>

#include "core/statistics.hpp"

namespace moesim {
namespace {

constexpr std::array<int, 6> kLags{1, 2, 4, 8, 16, 64};
constexpr std::array<int, 8> kBatches{2, 4, 8, 16, 32, 64, 128, 256};

// Sums over every pair of tokens at each lag, and over every window of each length.
class NeighbourCounts {
 public:
  void add(const TokenTrace& trace, std::size_t request, int layer, int experts) {
    const std::size_t first = trace.request_starts[request];
    const auto length = static_cast<int>(trace.request_starts[request + 1] - first);
    if (length < 2) return;
    std::vector<int> last(experts, -kBatches.back());
    std::vector<std::uint64_t> history(experts);  // bit i: chosen i tokens before `last`
    for (int t = 0; t < length; ++t) {
      for (const std::uint16_t expert : trace.chosen(first + t, layer)) {
        const int gap = t - last[expert];
        const std::uint64_t before = gap > 64 ? 0 : history[expert] << (gap - 1);
        for (std::size_t i = 0; i < kLags.size(); ++i) shared_[i] += before >> (kLags[i] - 1) & 1;
        count_first_uses(t, gap, length);
        history[expert] = before << 1 | 1;
        last[expert] = t;
      }
    }
    for (std::size_t i = 0; i < kLags.size(); ++i) pairs_[i] += std::max(0, length - kLags[i]);
    for (std::size_t i = 0; i < kBatches.size(); ++i) {
      windows_[i] += std::max(0, length - kBatches[i] + 1);
    }
  }

  void report(int top_k, std::vector<RoutingFigure>& figures) const {
    for (std::size_t i = 0; i < kLags.size() && pairs_[i] > 0; ++i) {
      figures.push_back({RoutingMeasure::kOverlap, kLags[i], 1.0 * shared_[i] / pairs_[i] / top_k});
    }
    for (std::size_t i = 0; i < kBatches.size() && windows_[i] > 0; ++i) {
      figures.push_back(
          {RoutingMeasure::kConsecutive, kBatches[i], 1.0 * firsts_[i] / windows_[i]});
    }
  }

 private:
  // A choice is its expert's first in the windows that start after the one before.
  void count_first_uses(int t, int gap, int length) {
    for (std::size_t i = 0; i < kBatches.size(); ++i) {
      const int earliest = std::max(0, t - std::min(gap, kBatches[i]) + 1);
      firsts_[i] += std::max(0, std::min(t, length - kBatches[i]) - earliest + 1);
    }
  }

  std::array<std::uint64_t, kLags.size()> shared_{}, pairs_{};
  std::array<std::uint64_t, kBatches.size()> firsts_{}, windows_{};
};

}  // namespace

std::vector<RoutingFigure> load_figures(const ExpertLoad& load, int top_k) {
  std::vector<RoutingFigure> figures{{RoutingMeasure::kLoadCv}};
  for (const int batch : kBatches) figures.push_back({RoutingMeasure::kIndependent, batch});
  for (const std::vector<double>& layer : load) {
    figures[0].value += coefficient_of_variation(layer);
    for (const double share : as_shares(layer, top_k)) {
      double missed = 1 - share;
      for (std::size_t i = 1; i < figures.size(); ++i) figures[i].value += 1 - (missed *= missed);
    }
  }
  for (RoutingFigure& figure : figures) figure.value /= load.size();
  return figures;
}

std::vector<RoutingFigure> trace_figures(const TokenTrace& trace, int experts) {
  std::vector<RoutingFigure> figures = load_figures(count_choices(trace, experts), trace.top_k);
  NeighbourCounts counts;
  for (std::size_t request = 0; request < trace.requests(); ++request) {
    for (int layer = 0; layer < trace.layers; ++layer) counts.add(trace, request, layer, experts);
  }
  counts.report(trace.top_k, figures);
  return figures;
}

TokenTrace route_requests(const Router& router, std::uint32_t table, std::span<const int> lengths) {
  TokenTrace trace{router.layers(), router.top_k(), {}, {0}};
  TokenBatch tokens;
  for (std::size_t request = 0; request < lengths.size(); ++request) {
    for (int position = 0; position < lengths[request]; ++position) {
      tokens.push_back(router.keys(request, request, position, table));
    }
    trace.request_starts.push_back(tokens.size());
  }
  trace.experts.resize(tokens.size() * trace.layers * trace.top_k);
  std::vector<ExpertId> choices;
  for (int layer = 0; layer < trace.layers; ++layer) {
    router.choose(tokens, layer, trace.top_k, choices);
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      for (int slot = 0; slot < trace.top_k; ++slot) {
        trace.experts[(t * trace.layers + layer) * trace.top_k + slot] =
            choices[slot * tokens.size() + t];
      }
    }
  }
  return trace;
}

}  // namespace moesim
