#include "sim/step/token_operators.hpp"

#include <algorithm>
#include <utility>

#include "hardware/conv_times.hpp"
#include "hardware/hyper_times.hpp"

namespace moesim::detail {
namespace {

int gpus_of(Group group, const Pool& pool) {
  switch (group) {
    case Group::kOneGpu:
      return 1;
    case Group::kTensorParallel:
      return pool.tp;
    case Group::kStage:
      return pool.stage_gpus();
    case Group::kContextParallel:
      return pool.cp;
  }
  invariant_broken("an operator has no group");
}

}  // namespace

TokenOperators::TokenOperators(EngineCosts costs, const TermValues& factors, int memo_slots)
    : costs_(std::move(costs)),
      factors_(factors),
      rank_memo_{memo_slots},
      stage_memo_{memo_slots} {}

Seconds TokenCosts::*TokenOperators::part_of(const Operator& op) {
  if (op.stream == Stream::kSharedExpert) {
    shared_expert_stream_ = true;
    return &TokenCosts::shared_expert;
  }
  switch (op.part) {
    case Part::kAttention:
      return &TokenCosts::attention;
    case Part::kDense:
      return &TokenCosts::dense;
    case Part::kRouter:
      return &TokenCosts::router;
    case Part::kHead:
      return &TokenCosts::head;
  }
  invariant_broken("an operator has no part");
}

// Returns the operator's offset.
Seconds TokenOperators::add_base(const BaseTime& base, term::Index growth,
                                 const PlacedOperator& placed) {
  BaseTime scaled{base.small_kernels * factors_[term::kSmallKernels],
                  base.floors * factors_[term::kGemmFloors],
                  base.weights * factors_[term::kWeights]};
  if (placed.op.of_shared_expert)
    scaled = {.shared_expert = base.total() * factors_[term::kSharedExpert]};
  BaseTime& sum = placed.op.part == Part::kHead ? head_base_ : layers_base_;
  sum.small_kernels += scaled.small_kernels * placed.layers;
  sum.floors += scaled.floors * placed.layers;
  sum.weights += scaled.weights * placed.layers;
  sum.shared_expert += scaled.shared_expert * placed.layers;
  return scaled.total() - base.total() * factors_[growth];
}

void TokenOperators::add(const op::Gemm& gemm, const PlacedOperator& placed) {
  const Gpu& gpu = placed.site.gpu();
  GemmTimer timer(gpu, *placed.site.profile, gemm.matrix, placed.warnings);
  const Seconds weights =
      std::min(timer(1), gemm.matrix.bytes() / gpu.memory_bandwidth() / kStreamingShare);
  const Seconds offset =
      add_base({.floors = timer(1) - weights, .weights = weights}, term::kDenseCompute, placed);
  gemms_.push_back({std::move(timer), placed.layers, part_of(placed.op), offset});
}

void TokenOperators::add_computation(std::function<Seconds(double)> timer,
                                     const PlacedOperator& placed, Seconds small_kernels) {
  const Seconds offset =
      add_base({small_kernels, timer(1) - small_kernels}, term::kActivations, placed);
  others_base_ += (timer(1) * factors_[term::kActivations] + offset) * placed.layers;
  others_.push_back({std::move(timer), placed.layers, part_of(placed.op), offset});
}

void TokenOperators::add(const op::SmallKernels& kernels, const PlacedOperator& placed) {
  const Seconds fixed = microseconds(kernels.count * costs_.small_kernel_us);
  const Seconds token = (kernels.hidden_state * costs_.activation_passes + kernels.moved) /
                        placed.site.gpu().memory_bandwidth();
  add_computation([=](double tokens) { return fixed + token * tokens; }, placed, fixed);
}

void TokenOperators::add(const op::Convolutions& convolutions, const PlacedOperator& placed) {
  add_computation(ConvTimer(placed.site.gpu(), costs_, convolutions.work, placed.warnings), placed);
}

// The hidden states cross PCIe, one device routes for all the node's ranks, and the choices come
// back. Each crossing takes a kernel launch.
void TokenOperators::add(const op::RemoteRouter& router, const PlacedOperator& placed) {
  const Pool& pool = *placed.site.pool;
  const RouterSettings& device = placed.site.scenario->deployment.router;
  const Node& node = placed.site.scenario->node_of(pool);
  const double ranks = std::clamp(node.gpus / pool.tp, 1, pool.dp);
  const double senders = device.location == RouterLocation::kOwnGpu ? ranks : 1;  // into one link
  const Seconds fixed = 2 * microseconds(node.pcie_latency_us + costs_.eager_kernel_us);
  const Seconds transfer = router.hidden_state * senders / gb_per_s(node.pcie_gb_per_s);
  const Seconds reading = router.matrix.bytes() / gb_per_s(device.memory_gb_per_s);
  const Seconds product = Flops{2 * router.matrix.parameters() * ranks} / tflops(device.tflops);
  const double slowdown = placed.site.scenario->deployment.slowdown;
  const auto timer = [=](double tokens) {
    return slowdown * (fixed + transfer * tokens + std::max(reading, product * tokens));
  };
  unadjusted_.push_back({timer, placed.layers, part_of(placed.op), {}});
}

void TokenOperators::add(const op::HyperConnection& site, const PlacedOperator& placed) {
  add_computation(
      HyperConnectionTimer(placed.site.gpu(), *placed.site.profile, site, placed.warnings), placed);
}

const Collectives& TokenOperators::group_of(const PlacedOperator& placed) {
  const Group group = placed.op.group;
  if (!groups_.contains(group)) {
    groups_.emplace(group, placed.site.collectives(gpus_of(group, *placed.site.pool)));
  }
  return groups_.at(group);
}

void TokenOperators::add(const op::AllReduce& reduce, const PlacedOperator& placed) {
  group_of(placed).check(Collective::kAllReduce, placed.warnings);
  reductions_.push_back({reduce.per_token, placed.layers, placed.op.group,
                         placed.op.stream == Stream::kExpertTraffic,
                         costs_.collective(group_of(placed).all_reduce(reduce.per_token))});
}

void TokenOperators::add(const op::GatherScatter& gather, const PlacedOperator& placed) {
  group_of(placed).check(Collective::kAllGather, placed.warnings);
  group_of(placed).check(Collective::kReduceScatter, placed.warnings);
  gathers_.push_back({gather.per_token, placed.layers, placed.op.group,
                      placed.op.stream == Stream::kExpertTraffic,
                      gather_and_scatter(group_of(placed), costs_, gather.per_token)});
}

// An all-reduce, like a gather and its scatter, is two passes round a ring.
void TokenOperators::count(const Communication& each, Seconds once, Bytes size,
                           Traffic& traffic) const {
  const Collectives& group = groups_.at(each.group);
  const Seconds latency = each.latency * factors_[term::kLinkLatency] * each.layers;
  const Seconds time =
      latency + (once - each.latency) * factors_[term::kLinkTransfer] * each.layers;
  traffic.latency += latency;
  (group.crosses_network() ? traffic.time.network : traffic.time.nvlink) += time;
  if (each.of_experts) traffic.of_experts += time;
  traffic.sent.add(ring_bytes(group, size), 2 * each.layers);
}

TokenCosts TokenOperators::work_out_rank(int tokens) const {
  TokenCosts costs;
  if (tokens == 0) return costs;
  const auto add_time = [&](const auto& each, term::Index growth) {
    const Seconds time =
        std::max(Seconds{}, each.timer(tokens) * factors_[growth] + each.offset) * each.layers;
    costs.*each.part += time;
    return time;
  };
  for (const auto& each : gemms_) add_time(each, term::kDenseCompute);
  for (const auto& each : others_) costs.activations += add_time(each, term::kActivations);
  costs.activations -= others_base_;
  for (const auto& each : unadjusted_) costs.*each.part += each.timer(tokens) * each.layers;
  for (const Communication& each : reductions_) {
    const Bytes size = each.per_token * tokens;
    count(each, costs_.collective(groups_.at(each.group).all_reduce(size)), size, costs.traffic);
  }
  return costs;
}

Traffic TokenOperators::work_out_stage(int tokens) const {
  Traffic traffic;
  for (const Communication& each : gathers_) {
    const Bytes size = each.per_token * tokens;
    count(each, gather_and_scatter(groups_.at(each.group), costs_, size), size, traffic);
  }
  return traffic;
}

void TokenOperators::check_tokens(int tokens, Warnings& warnings) const {
  for (const auto& each : gemms_) each.timer.check_tokens(tokens, warnings);
}

}  // namespace moesim::detail
