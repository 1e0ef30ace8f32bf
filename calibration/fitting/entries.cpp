#include "calibration/fitting/entries.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "calibration/fitting/correction_fit.hpp"
#include "calibration/fitting/starts.hpp"
#include "core/statistics.hpp"
#include "hardware/collectives.hpp"
#include "hardware/kernel_work.hpp"

namespace moesim {
namespace {

using detail::is_exchange;
using detail::is_relayed;
using detail::start_for;

// Some terms are there only for what the benchmark did.
KernelFit start_from(const std::vector<const KernelSample*>& samples, const Gpu& gpu) {
  constexpr double kSmallCacheMb = 64;  // a larger one holds the weights of many a shape
  constexpr double kHostBoundUs = 500;  // no block of attention needs so long for 1,024 tokens
  const KernelKey key = samples.front()->key;
  KernelFit start = start_for(key);
  if (key.family == KernelFamily::kGroupedExperts && samples.front()->load.output > Bytes{0}) {
    start = start_for(KernelKey{KernelFamily::kExperts, key.format});  // timed in whole layers
    start.key = key;
  }
  if (gpu.l2_mb > kSmallCacheMb && !is_attention(kind_of(key.family))) start.cache_saving = 0.3;
  const double least_us = in_us(std::ranges::min(samples, {}, &Sample::time)->time);
  if (detail::work_of(key.family) == detail::KernelWork::kSparsePrefill &&
      least_us > kHostBoundUs) {
    start.host_us = 2 * kHostBoundUs;
  }
  return start;
}

// No kernel beats a GPU's nominal peaks, but it may beat those that a device report measured.
auto parameters_for(KernelKey key, const Gpu& gpu) {
  auto parameters = kKernelParameters;
  if (!gpu_catalog().contains(gpu.name)) return parameters;
  for (Parameter<KernelFit>& parameter : parameters) {
    if (parameter.member == &KernelFit::bandwidth_share) parameter.range.max = 1;
    if (parameter.member != &KernelFit::peak_share) continue;
    parameter.range.max = detail::most_peak_share(gpu, key);
  }
  return parameters;
}

// The published tables replay one call without flushing L2. Data well under its size stay there,
// and data well over it do not; where the change begins and ends is an assumption.
KernelLoad as_benchmarked(KernelLoad load, const KernelSample& sample, const Gpu& gpu) {
  constexpr double kAllStay = 0.7;
  constexpr double kNoneStay = 1.3;
  if (sample.backend == kOwnBackend || gpu.l2_mb == 0) return load;
  const double filled = load.streamed * sample.footprint / Bytes{gpu.l2_mb * 1e6};
  load.cached = load.streamed * std::clamp((kNoneStay - filled) / (kNoneStay - kAllStay), 0.0, 1.0);
  return load;
}

// The chance that a token's distinct choices include one of a share of the experts.
double chance_of_any(const CollectiveSample& sample, double share) {
  double none = 1;
  for (int i = 0; i < sample.top_k; ++i) {
    none *= std::max(0.0, sample.experts * (1 - share) - i) / (sample.experts - i);
  }
  return 1 - none;
}

// The load of one byte or, in an exchange, of one token from each rank.
LinkLoad unit_load(const CollectiveSample& sample, Cluster cluster) {
  const int per_node = ceil_div(sample.gpus, sample.nodes);
  cluster.nodes = sample.nodes;
  cluster.node.gpus = std::max(cluster.node.gpus, per_node);
  if (sample.gbit_per_s > 0) cluster.fabric.gbit_per_s = sample.gbit_per_s;
  const Topology topology({cluster});
  GpuGroup group(sample.gpus);
  for (int i = 0; i < sample.gpus; ++i) group[i] = i / per_node * cluster.node.gpus + i % per_node;
  const Collective operation = sample.key.operation;
  if (operation <= Collective::kEngineAllReduce) return all_reduce_load(topology, group, {});
  if (operation <= Collective::kReduceScatter) return ring_load(topology, group, {});
  if (operation == Collective::kSend) return send_load(topology, group.back(), group.front());
  const ExchangeLinks links(topology, group, {});
  const auto even = [&](int columns, double messages) {
    return std::vector<float>(sample.gpus * columns, static_cast<float>(messages));
  };
  if (!is_relayed(operation)) {
    return links.direct({even(sample.gpus, std::max(1.0, 1.0 * sample.top_k) / sample.gpus)});
  }
  return links.relayed({even(sample.gpus, chance_of_any(sample, 1.0 / sample.gpus)),
                        even(links.domains(), chance_of_any(sample, 1.0 / links.domains()))});
}

// DeepEP's dispatch is in FP8 with a 4-byte scale for each 128 values, and combine in BF16.
Bytes message_size(const CollectiveSample& sample) {
  const Collective operation = sample.key.operation;
  if (!is_exchange(operation)) return Bytes{sample.size};
  if (sample.message > Bytes{0}) return sample.message;
  const bool dispatch = detail::is_dispatch(operation);
  return Bytes{sample.hidden * (dispatch ? 1 + 4.0 / 128 : 2)};
}

std::vector<LinkLoad> loads_of(const std::vector<const CollectiveSample*>& samples,
                               const Cluster& cluster) {
  std::map<std::pair<std::string, double>, LinkLoad> units;
  std::vector<LinkLoad> loads;
  for (const CollectiveSample* sample : samples) {
    const auto [unit, fresh] = units.try_emplace({sample->shape, sample->gbit_per_s});
    if (fresh) unit->second = unit_load(*sample, cluster);
    LinkLoad& load = loads.emplace_back(unit->second);
    if (!is_exchange(sample->key.operation)) continue;
    for (Seconds* time : {&load.nvlink, &load.network, &load.tokens}) *time *= sample->size;
  }
  return loads;
}

FitOrigin origin_of(const std::vector<const Sample*>& samples, const std::vector<double>& errors) {
  std::set<std::string> backends;
  for (const Sample* sample : samples) backends.insert(sample->backend);
  FitOrigin origin{.points = static_cast<int>(samples.size())};
  for (const std::string& name : backends)
    origin.backend += (origin.backend.empty() ? "" : ", ") + name;
  origin.median_error = std::round(quantile(errors, 0.5) * 1000) / 1000;
  origin.p90_error = std::round(quantile(errors, 0.9) * 1000) / 1000;
  return origin;
}

// Gives a fit the correction that the marked samples ask for.
template <class Fit>
using Correct = std::function<void(Fit&, const std::vector<bool>&)>;

template <class Fit, class Table, class Predict>
FittedEntry<Fit> solve_entry(const std::vector<const Sample*>& samples, const Fit& start,
                             const Table& parameters, const Predict& predict,
                             const Correct<Fit>& correct = {}) {
  const auto with_values = [&](const std::vector<double>& values) {
    Fit fit = start;
    for (std::size_t i = 0; i < values.size(); ++i) fit.*parameters[i].member = values[i];
    return fit;
  };
  TimingProblem problem{samples};
  for (const Parameter<Fit>& parameter : parameters) {
    problem.start.push_back(start.*parameter.member);
    problem.bounds.push_back(parameter.range);
  }
  problem.predict = [&](const std::vector<double>& values) { return predict(with_values(values)); };
  const auto corrected = [&](const std::vector<double>& values, const std::vector<bool>& seen) {
    Fit fit = with_values(values);
    correct(fit, seen);
    return fit;
  };
  if (correct)
    problem.predict_corrected = [&](const std::vector<double>& values,
                                    const std::vector<bool>& seen) {
      return predict(corrected(values, seen));
    };
  const TimingSolution solution = solve_timings(problem);
  Fit fit = solution.corrected ? corrected(solution.values, std::vector<bool>(samples.size(), true))
                               : with_values(solution.values);
  fit.origin = origin_of(samples, solution.errors);
  return {fit, solution};
}

std::vector<Seconds> included_times(const std::vector<const KernelSample*>& samples, const Gpu& gpu,
                                    const Profile& profile) {
  std::map<std::string, Roofline> rooflines;
  Warnings unused;
  std::vector<Seconds> times;
  for (const KernelSample* sample : samples) {
    Seconds& time = times.emplace_back();
    for (const auto& [key, load] : sample->included) {
      const std::string name = title(key);
      if (!rooflines.contains(name)) {
        rooflines.emplace(name, Roofline(gpu, key, find_fit(gpu, profile, key, unused)));
      }
      time += rooflines.at(name)(as_benchmarked(load, *sample, gpu));
    }
  }
  return times;
}

}  // namespace

std::vector<std::pair<LinkLoad, Bytes>> detail::link_loads_of(
    const std::vector<const CollectiveSample*>& samples, const Cluster& cluster) {
  std::vector<std::pair<LinkLoad, Bytes>> sized;
  for (const LinkLoad& load : loads_of(samples, cluster))
    sized.emplace_back(load, message_size(*samples[sized.size()]));
  return sized;
}

FittedEntry<KernelFit> fit_entry(const std::vector<const KernelSample*>& samples, const Gpu& gpu) {
  return detail::fit_entry_in(Profile{.gpu = gpu.name}, samples, gpu);
}

FittedEntry<KernelFit> detail::fit_entry_in(const Profile& profile,
                                            const std::vector<const KernelSample*>& samples,
                                            const Gpu& gpu) {
  KernelFit start = start_from(samples, gpu);
  const std::vector<Seconds> included = included_times(samples, gpu, profile);
  std::vector<KernelLoad> loads;
  for (const KernelSample* sample : samples) {
    loads.push_back(as_benchmarked(sample->load, *sample, gpu));
    start.tokens.include(sample->size);
    start.inputs.include(sample->inputs);
    start.outputs.include(sample->outputs);
  }
  const auto predict = [&](const KernelFit& fit) {
    const Roofline roofline(gpu, fit.key, fit);
    std::vector<Seconds> times = included;
    for (std::size_t i = 0; i < times.size(); ++i) {
      Seconds own = roofline(loads[i]);
      if (const KernelSample& each = *samples[i]; fit.correction)
        own *= CorrectionCurve(*fit.correction, each.inputs, each.outputs)(each.size);
      times[i] = std::max(times[i] + own, microseconds(fit.host_us));
    }
    return times;
  };
  const Correct<KernelFit> correct = [&](KernelFit& fit, const std::vector<bool>& seen) {
    const Roofline roofline(gpu, fit.key, fit);
    std::vector<FormulaError> errors;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const KernelSample& each = *samples[i];
      const Seconds own = roofline(loads[i]);
      const Seconds all = included[i] + own;
      if (!seen[i] || each.time <= included[i] || all < microseconds(fit.host_us)) continue;
      errors.push_back({each.inputs, each.outputs, each.size,
                        std::log((each.time - included[i]) / own), std::pow(own / all, 2)});
    }
    fit.correction = fit_correction(errors);
  };
  return solve_entry({samples.begin(), samples.end()}, start, parameters_for(start.key, gpu),
                     predict, correct);
}

FittedEntry<CollectiveFit> fit_entry(const std::vector<const CollectiveSample*>& samples,
                                     const Cluster& cluster) {
  const int most_ranks = std::ranges::max(samples, {}, &CollectiveSample::gpus)->gpus;
  CollectiveFit start = start_for(samples.front()->key, most_ranks);
  for (const CollectiveSample* sample : samples) {
    start.bytes.include(message_size(*sample).value);
    start.ranks.include(sample->gpus);
  }
  const std::vector<LinkLoad> loads = loads_of(samples, cluster);
  return solve_entry({samples.begin(), samples.end()}, start, kCollectiveParameters,
                     [&](const CollectiveFit& fit) {
                       std::vector<Seconds> times(samples.size());
                       for (std::size_t i = 0; i < times.size(); ++i) {
                         times[i] = collective_time(fit, loads[i], message_size(*samples[i]));
                       }
                       return times;
                     });
}

}  // namespace moesim
