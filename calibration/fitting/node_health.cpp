#include "calibration/fitting/node_health.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "calibration/fitting/entries.hpp"
#include "calibration/fitting/sick_gpus.hpp"
#include "core/statistics.hpp"
#include "hardware/collectives.hpp"
#include "hardware/kernel_work.hpp"

namespace moesim::detail {
namespace {

// How far below and above the usual figure a healthy node may be, as logarithms. These are
// judgements of the spread between nodes, and of how well the usual figure is known.
struct Tolerance {
  double below;
  double above = INFINITY;
};

constexpr Tolerance kOfCopies{0.1, 0.1};
constexpr Tolerance kOfGemms{0.18, 0.25};
constexpr Tolerance kOfRough{0.3};
constexpr Tolerance kOfLinks{0.15, 0.2};
constexpr Tolerance kOfPower{0.12, 0.12};
constexpr Tolerance kOfAssumed{0.4};

// Of the nominal bandwidth, read and written: 3.0 TB/s on one H100 and 4.3 on one H200, by PyTorch.
constexpr double kCopyShare = 0.9;
// Of a burst's rate: 0.92 at 16 bits on an H100, 0.88 at 8, and 0.83 on a B200 (ml-engineering).
constexpr double kSustainedShare = 0.9;
// Assumptions.
constexpr double kUploadShare = 0.8;  // of PCIe's rate
constexpr double kGraphLaunchUs = 1.5;
constexpr double kEagerLaunchUs = 4;

// 1 inside the tolerance, and the ratio itself from twice that on, with no jump between.
double beyond(Tolerance tolerance, double ratio) {
  const double apart = std::abs(std::log(ratio));
  const double kept =
      std::clamp(2 * (apart - (ratio < 1 ? tolerance.below : tolerance.above)), 0.0, apart);
  const double scale = std::round(std::exp(ratio < 1 ? -kept : kept) * 1000) / 1000;
  return std::clamp(scale, kNodeScaleRange.min, kNodeScaleRange.max);
}

using Scale = double NodeScales::*;

struct GemmFormat {
  std::string_view name;
  WeightFormat format;
  Scale scale;
  Tolerance tolerance;
  double share;  // of its peak, over BF16's share of that one
};

// FP8's share is an H100's (ml-engineering), and those of the block formats are assumptions.
constexpr auto kGemmFormats = std::to_array<GemmFormat>({
    {"bf16", {Dtype::kBf16}, &NodeScales::bf16, kOfGemms, 1},
    {"fp8", {Dtype::kFp8}, &NodeScales::fp8, kOfGemms, 0.9},
    {"fp8_block", {Dtype::kFp8, true}, &NodeScales::fp8, kOfRough, 0.75},
    {"nvfp4", {Dtype::kNvfp4}, &NodeScales::fp4, kOfRough, 0.8},
});

// The share of their rate at which the links that a collective crosses give it that time.
double link_speed(const CollectiveFit& fit, const LinkLoad& load, Bytes size, Seconds time) {
  constexpr int kHalvings = 24;
  double low = kNodeScaleRange.min;
  double high = kNodeScaleRange.max;
  for (int i = 0; i < kHalvings; ++i) {
    const double speed = std::sqrt(low * high);
    LinkLoad slowed = load;
    slowed.network /= speed;
    // Otherwise a collective that NVLink limits would say that the network may be as fast as any.
    if (load.network == Seconds{} || speed > 1) slowed.nvlink /= speed;
    (collective_time(fit, slowed, size) > time ? low : high) = speed;
  }
  return high;
}

class NodeCheck {
 public:
  NodeCheck(const Cluster& cluster, Profile healthy)
      : cluster_(cluster), healthy_(std::move(healthy)) {
    healthy_.engine_costs = {};  // kernels alone
  }

  void check_device(const DeviceReport& device) {
    const Gpu& gpu = cluster_.node.gpu;
    const auto rate = [&](Scale scale, const std::string& name, double usual, Tolerance tolerance) {
      const std::optional<double> value = slowest_of(device, name);
      if (value && usual > 0) add(scale, name, *value, usual, *value / usual, tolerance);
      return value.has_value();
    };
    rate(&NodeScales::memory, "copy_gb_per_s", kCopyShare * gpu.memory_gb_per_s, kOfCopies);
    for (const auto& [name, format, scale, tolerance, share] : kGemmFormats) {
      const double usual =
          share * burst_tflops() * (gpu.peak(format.dtype) / gpu.peak(Dtype::kBf16));
      if (!rate(scale, fmt::format("sustained_{}_tflops", name), kSustainedShare * usual,
                tolerance))
        rate(scale, fmt::format("peak_{}_tflops", name), usual, tolerance);
    }
    rate(&NodeScales::pcie, "host_to_device_gb_per_s", kUploadShare * cluster_.node.pcie_gb_per_s,
         kOfRough);
    if (const std::optional<double> share = slowest_link_share(device))
      add(cluster_.node.nvlink == Nvlink::kNone ? &NodeScales::pcie : &NodeScales::nvlink,
          "speed of the slowest GPU's link", *share, 1, *share, kOfLinks);
    rate(&NodeScales::idle_power, "idle_w", gpu.idle_w, {kOfAssumed.below, kOfAssumed.below});
    rate(&NodeScales::most_power, "busy_w", std::max(gpu.max_w, gpu.busy_w), kOfPower);
    for (const auto& [scale, name, usual] :
         {std::tuple{&NodeScales::graph_launch, "graph_launch_us", kGraphLaunchUs},
          {&NodeScales::eager_launch, "eager_launch_us", kEagerLaunchUs}}) {
      if (const std::optional<double> us = slowest_of(device, name))
        add(scale, name, *us, usual, usual / *us, kOfAssumed);
    }
  }

  // A second witness, from the shapes that are mostly bound by one rate.
  void check_gemms(const std::vector<const KernelSample*>& gemms) {
    constexpr double kMostly = 0.5;  // of the time, at the nominal rate
    const Gpu& gpu = cluster_.node.gpu;
    std::map<std::pair<std::string, const GemmFormat*>, std::vector<double>> speeds;
    for (const KernelSample* gemm : gemms) {
      const auto* format = std::ranges::find(kGemmFormats, gemm->key.format, &GemmFormat::format);
      if (format == kGemmFormats.end()) continue;
      const Seconds usual = gemm_time({gemm->inputs, gemm->outputs, format->format}, gemm->size);
      if (gemm->load.useful / peak_for(gpu, gemm->key) > kMostly * usual) {
        speeds[{fmt::format("large {} GEMMs", format->name), format}].push_back(usual / gemm->time);
      } else if (gemm->load.streamed / gpu.memory_bandwidth() > kMostly * usual) {
        speeds[{"GEMMs that read weights", nullptr}].push_back(usual / gemm->time);
      }
    }
    for (const auto& [kind, ratios] : speeds)
      add_median(kind.second ? kind.second->scale : &NodeScales::memory, kind.first, ratios,
                 kOfRough);
  }

  // Those between nodes come second, since they cross the links inside a node too.
  void check_links(std::vector<const CollectiveSample*> samples, bool inside) {
    std::erase_if(samples,
                  [&](const CollectiveSample* each) { return (each->nodes == 1) != inside; });
    NodeScales known;
    if (lowest_.contains("nvlink") && !inside) known.nvlink = lowest_["nvlink"];
    constexpr double kSmall = 1.25;  // a message's time / an empty one's
    constexpr double kLarge = 10;
    const auto loads = link_loads_of(samples, as_measured(cluster_, known));
    std::vector<double> small;
    std::vector<std::size_t> large_ones;
    std::vector<CollectiveFit> fits;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const CollectiveFit& fit = fits.emplace_back(
          find_fit(cluster_.node.gpu, healthy_, key_on_node(samples[i]->key), unused_));
      const Seconds usual = collective_time(fit, loads[i].first, loads[i].second);
      const Seconds least = collective_time(fit, loads[i].first, Bytes{1});
      if (inside && usual < kSmall * least) small.push_back(usual / samples[i]->time);
      if (usual > kLarge * least) large_ones.push_back(i);
    }
    add_median(&NodeScales::small_messages, "small collectives", small, kOfAssumed);
    const double latency = inside && !small.empty() ? 1 / lowest_["small_messages"] : 1;
    std::map<Transport, std::vector<double>> large;
    for (const std::size_t i : large_ones) {
      const auto& [load, size] = loads[i];
      const Seconds waiting = (latency - 1) * collective_time(fits[i], load, Bytes{1});
      large[key_on_node(samples[i]->key).transport].push_back(
          link_speed(fits[i], load, size, samples[i]->time - waiting));
    }
    for (const auto& [transport, ratios] : large) {
      const Scale scale = transport == Transport::kNvlink ? &NodeScales::nvlink
                          : transport == Transport::kPcie ? &NodeScales::pcie
                                                          : &NodeScales::network;
      add_median(scale, fmt::format("large collectives over {}", name_of(kTransports, transport)),
                 ratios, kOfLinks);
    }
  }

  // The lowest witness of a scale stands. Formats that were not timed follow the next wider one.
  NodeHealth finish(const NodeScales& before) && {
    health_.scales = before;
    for (const auto& [key, member, range] : kNodeScales) {
      if (lowest_.contains(key.name)) health_.scales.*member = lowest_[key.name];
    }
    NodeScales& scales = health_.scales;
    if (lowest_.contains("bf16") && !lowest_.contains("fp8")) scales.fp8 = scales.bf16;
    if ((lowest_.contains("bf16") || lowest_.contains("fp8")) && !lowest_.contains("fp4"))
      scales.fp4 = scales.fp8;
    return std::move(health_);
  }

 private:
  // nccl-tests' logs do not say which links a node has.
  CollectiveKey key_on_node(CollectiveKey key) const {
    if (key.transport == Transport::kNvlink && cluster_.node.nvlink == Nvlink::kNone)
      key.transport = Transport::kPcie;
    return key;
  }

  Seconds gemm_time(const Matrix& matrix, double tokens) {
    return GemmTimer(cluster_.node.gpu, healthy_, matrix, unused_)(tokens);
  }

  // What the built-in profile gives for the large BF16 GEMM that moesim-calibrate times.
  double burst_tflops() {
    constexpr int kSide = 8192;
    return FlopRate{2 * std::pow(kSide, 3) / gemm_time({kSide, kSide}, kSide).count()} / tflops(1);
  }

  void add_median(Scale scale, const std::string& name, const std::vector<double>& speeds,
                  Tolerance tolerance) {
    if (speeds.empty()) return;
    const double speed = quantile(speeds, 0.5);
    add(scale, "speed of " + name, speed, 1, speed, tolerance);
  }

  void add(Scale scale, const std::string& name, double measured, double usual, double ratio,
           Tolerance tolerance) {
    constexpr double kSick = 0.8;  // a judgement
    const Key& key = std::ranges::find(kNodeScales, scale, &Parameter<NodeScales>::member)->key;
    const double found = beyond(tolerance, ratio);
    health_.figures.push_back({name, measured, usual, std::string(key.name), found});
    double& lowest = lowest_.try_emplace(key.name, found).first->second;
    lowest = std::min(lowest, found);
    if (found >= kSick || scale == &NodeScales::idle_power) return;
    health_.faults.push_back(fmt::format("{} is {:.0f}% of a healthy node's ({}); {}.", key.help,
                                         100 * ratio, name, advice_for(scale)));
  }

  static std::string_view advice_for(Scale scale) {
    if (scale == &NodeScales::nvlink)
      return "look for links that are down with nvidia-smi nvlink --status";
    if (scale == &NodeScales::pcie)
      return "check the link's width and generation with nvidia-smi -q";
    if (scale == &NodeScales::network)
      return "check that --fabric is right, and that NCCL uses every NIC, with GPUDirect";
    if (scale == &NodeScales::small_messages || scale == &NodeScales::eager_launch)
      return "check the CPUs' clocks, and what else runs on them";
    return "check its clocks, its power limit and what else runs on it, with nvidia-smi -q";
  }

  const Cluster& cluster_;
  Profile healthy_;
  Warnings unused_;
  NodeHealth health_;
  std::map<std::string_view, double> lowest_;
};

}  // namespace

NodeHealth check_node(const NodeEvidence& evidence, const Cluster& cluster, const Profile& healthy,
                      const NodeScales& before) {
  NodeCheck check(cluster, healthy);
  if (evidence.device != nullptr) check.check_device(*evidence.device);
  check.check_gemms(evidence.gemms);
  for (const bool inside : {true, false}) check.check_links(evidence.collectives, inside);
  NodeHealth health = std::move(check).finish(before);
  if (evidence.device != nullptr) {
    const Warnings sick = sick_gpus(*evidence.device);
    health.faults.insert(health.faults.begin(), sick.begin(), sick.end());
  }
  return health;
}

}  // namespace moesim::detail
