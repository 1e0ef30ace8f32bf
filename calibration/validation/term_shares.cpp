#include "calibration/validation/term_shares.hpp"

#include <numeric>

#include "sim/evidence/evidence.hpp"
#include "sim/execution/frontend.hpp"

namespace moesim::detail {
namespace {

double sum_of_terms(std::span<const double> terms) {
  return std::reduce(terms.begin(), terms.end());
}

}  // namespace

std::vector<PoolShares> term_shares(const Result& result) {
  const Scenario& scenario = result.scenario;
  const Latencies& ms = result.latency_ms;
  const TermValues outside = Frontend(scenario).terms(
      static_cast<double>(result.tokens.input) / static_cast<double>(result.requests.completed));
  const double first_wave = std::min(1.0, scenario.workload.concurrency.value_or(1) /
                                              static_cast<double>(result.requests.completed));
  double waiting = 1e-30;
  double decoding = 1e-30;
  double mixed = 0;
  for (const TermTotals& totals : result.detail.terms) {
    waiting += sum_of_terms(totals.waiting);
    decoding += sum_of_terms(totals.decoding);
    mixed += sum_of_terms(totals.mixed);
  }
  // Steps with prompts are the long ones, so the median gap is one without, unless they take nearly
  // all of the time.
  const bool plain_median = mixed < 0.8 * decoding;

  std::vector<PoolShares> all;
  for (const auto& each : pools_of(scenario.deployment)) {
    const TermTotals& totals = result.detail.terms[all.size()];
    PoolShares& shares = all.emplace_back(PoolShares{term_factors(scenario, *each.pool)});
    // `warming`: the share of those requests that wait for the warm-up.
    const auto of_ttft = [&](double ttft_ms, double warming) {
      TermValues terms = outside;
      terms[term::kWarmUp] *= warming;
      const double outside_s = sum_of_terms(terms);
      const double ttft_s = std::max(ttft_ms / 1e3, outside_s);
      for (double& seconds : terms) seconds = each.takes_arrivals() ? seconds / ttft_s : 0;
      for (std::size_t i = 0; i < term::kOfStep; ++i)
        terms[i] = totals.waiting[i] / waiting * (1 - outside_s / ttft_s);
      return terms;
    };
    shares.ttft = of_ttft(ms.ttft.mean, first_wave);
    shares.ttft_p50 = of_ttft(ms.ttft.p50, first_wave > 0.5 ? 1 : 0);
    shares.ttft_p99 = of_ttft(ms.ttft.p99, first_wave > 0.01 ? 1 : 0);
    for (std::size_t i = 0; i < term::kOfStep; ++i) {
      shares.tpot[i] = totals.decoding[i] / decoding;
      shares.itl_p50[i] = plain_median ? (totals.decoding[i] - totals.mixed[i]) / (decoding - mixed)
                                       : shares.tpot[i];
      shares.steps[i] = totals.steps[i] / (sum_of_terms(totals.steps) + 1e-30);
    }
    for (std::size_t i = 0; i < term::kCount; ++i)
      shares.e2e[i] = std::lerp(shares.tpot[i], shares.ttft[i], ms.ttft.mean / ms.e2e.mean);
  }
  return all;
}

}  // namespace moesim::detail
