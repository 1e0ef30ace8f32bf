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
  }
  invariant_broken("an operator has no group");
}

}  // namespace

TokenOperators::TokenOperators(EngineCosts costs, int memo_slots)
    : costs_(std::move(costs)), rank_memo_{memo_slots}, stage_memo_{memo_slots} {}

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

void TokenOperators::add(const op::Gemm& gemm, const PlacedOperator& placed) {
  gemms_.push_back({{placed.site.gpu(), *placed.site.profile, gemm.matrix, placed.warnings},
                    placed.layers,
                    part_of(placed.op)});
}

void TokenOperators::add_computation(std::function<Seconds(double)> timer,
                                     const PlacedOperator& placed) {
  others_.push_back({std::move(timer), placed.layers, part_of(placed.op)});
}

void TokenOperators::add(const op::SmallKernels& kernels, const PlacedOperator& placed) {
  const Seconds fixed = microseconds(kernels.count * costs_.small_kernel_us);
  const Seconds token =
      kernels.hidden_state * costs_.activation_passes / placed.site.gpu().memory_bandwidth();
  add_computation([=](double tokens) { return fixed + token * tokens; }, placed);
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
  add_computation(
      [=](double tokens) {
        return fixed + transfer * tokens + std::max(reading, product * tokens);
      },
      placed);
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
                         placed.op.stream == Stream::kExpertTraffic});
}

void TokenOperators::add(const op::GatherScatter& gather, const PlacedOperator& placed) {
  group_of(placed).check(Collective::kAllGather, placed.warnings);
  group_of(placed).check(Collective::kReduceScatter, placed.warnings);
  gathers_.push_back({gather.per_token, placed.layers, placed.op.group,
                      placed.op.stream == Stream::kExpertTraffic});
}

// An all-reduce, like a gather and its scatter, is two passes round a ring.
void TokenOperators::count(const Communication& each, Seconds once, Bytes size,
                           Traffic& traffic) const {
  const Collectives& group = groups_.at(each.group);
  const Seconds time = once * each.layers;
  (group.crosses_network() ? traffic.time.network : traffic.time.nvlink) += time;
  if (each.of_experts) traffic.of_experts += time;
  traffic.sent.add(ring_bytes(group, size), 2 * each.layers);
}

TokenCosts TokenOperators::work_out_rank(int tokens) const {
  TokenCosts costs;
  if (tokens == 0) return costs;
  for (const auto& each : gemms_) costs.*each.part += each.timer(tokens) * each.layers;
  for (const auto& each : others_) costs.*each.part += each.timer(tokens) * each.layers;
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
