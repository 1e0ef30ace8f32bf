#include "planning/search/space.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "sim/scenario/engine_defaults.hpp"
#include "sim/scenario/launch_rules.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim {
namespace {

using detail::gpus_after;

// A candidate is ruled out only if it would fail with steps this much faster than estimated. The
// margin covers skewed routing, which reads fewer experts than the estimate's even routing.
constexpr double kBoundingSpeed = 1.4;
constexpr std::array kUsualBudgets{1024, 2048, 4096, 8192, 16384};  // tokens a step
constexpr int kLargestBatch = 4096;                                 // requests of a rank
constexpr int kWidestTp = 16;
constexpr int kDeepestPp = 16;
constexpr std::size_t kSplitsKept = 2;  // prefill/decode splits, for each decode design

bool has_fp8(const Gpu& gpu) { return gpu.fp8_tflops > 0; }

std::vector<Dtype> dtypes_to_try(const std::vector<Dtype>& listed, std::optional<Dtype> given,
                                 Dtype checkpoint, const Gpu& gpu, bool weights) {
  if (!listed.empty()) return listed;
  std::vector dtypes{given.value_or(checkpoint)};
  if (given) return dtypes;
  if (bytes_of(checkpoint) >= Bytes{2} && has_fp8(gpu)) dtypes.push_back(Dtype::kFp8);
  if (weights && bytes_of(checkpoint) >= Bytes{1} && gpu.fp4_tflops > 0)
    dtypes.push_back(gpu.from_amd() ? Dtype::kMxfp4 : Dtype::kNvfp4);
  return dtypes;
}

PlanningSettings filled_lists(const Scenario& scenario, const Demand& demand,
                              LayoutSpace::Precisions precisions) {
  PlanningSettings lists = planning_of(scenario);
  const Deployment& deployment = scenario.deployment;
  const Model& model = scenario.model;
  if (precisions == LayoutSpace::Precisions::kAsGiven) {
    lists.weight_dtypes = {deployment.weight_dtype.value_or(weight_dtype(model))};
    lists.kv_dtypes = {deployment.kv_dtype.value_or(model.precision.kv)};
  }
  const Gpu& gpu = scenario.cluster.node.gpu;
  lists.weight_dtypes =
      dtypes_to_try(lists.weight_dtypes, deployment.weight_dtype, weight_dtype(model), gpu, true);
  lists.kv_dtypes =
      dtypes_to_try(lists.kv_dtypes, deployment.kv_dtype, model.precision.kv, gpu, false);
  if (lists.max_batch_requests.empty())
    lists.max_batch_requests = {deployment.pool.max_batch_requests};
  if (lists.max_batch_tokens.empty()) {
    // Without chunks, a step must hold the longest prompt.
    const int least = deployment.chunked_prefill
                          ? 0
                          : std::bit_ceil<unsigned>(std::min(demand.input_tokens.max, 0x1p22));
    for (const int budget : kUsualBudgets)
      lists.max_batch_tokens.push_back(std::max(budget, least));
    if (deployment.pool.max_batch_tokens > 0)
      lists.max_batch_tokens = {deployment.pool.max_batch_tokens};
  }
  std::ranges::sort(lists.max_batch_tokens);
  std::vector<int>& tokens = lists.max_batch_tokens;
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return lists;
}

}  // namespace

PlanningSettings planning_of(const Scenario& scenario) {
  return scenario.planning.value_or(PlanningSettings{});
}

LayoutSpace::LayoutSpace(Scenario scenario, const Demand& demand, Precisions precisions)
    : base_(std::move(scenario)),
      scratch_(base_),
      demand_(&demand),
      lists_(filled_lists(base_, demand, precisions)),
      profile_(detail::profile_in_use(base_, base_.deployment.pool)),
      bounded_(estimate_is_a_bound(base_, demand)) {}

// To try beside all-gather: the first that the release and the hardware have.
std::optional<AllToAll> LayoutSpace::exchange_for(const ReplicaShape& shape, Phase phase) const {
  using enum AllToAll;
  if (shape.all_to_all != kGatherScatter) return {};
  const Gpu& gpu = base_.cluster.node.gpu;
  std::vector<AllToAll> wanted{kMori};
  if (gpu.architecture == "blackwell") wanted.push_back(kNvlinkOneSided);
  if (phase == Phase::kBoth) wanted.push_back(kDeepEp);
  if (has_fp8(gpu)) wanted.push_back(phase == Phase::kPrefill ? kDeepEpNormal : kDeepEpLowLatency);
  const Pool pool{.tp = shape.tp, .dp = shape.dp, .ep = shape.ep, .pp = shape.pp, .phase = phase};
  for (const AllToAll exchange : wanted) {
    if (detail::can_exchange_by(exchange, base_, pool)) return exchange;
  }
  return {};
}

// Pairs of max_batch_tokens and max_batch_requests; 0 is the engine's default. DeepEP's low-latency
// buffer grows with one of the two, so there small values are tried unless the scenario has its
// own.
std::vector<std::pair<int, int>> LayoutSpace::batch_limits(const ReplicaShape& shape,
                                                           Phase phase) const {
  const Deployment& deployment = base_.deployment;
  const detail::LowLatencyRules& rules = detail::engine_release(deployment).low_latency;
  std::vector<int> tokens = lists_.max_batch_tokens;
  std::vector<int> requests = lists_.max_batch_requests;
  if (phase == Phase::kDecode) tokens.resize(std::min<std::size_t>(tokens.size(), 2));
  const bool low_latency = shape.all_to_all == AllToAll::kDeepEpLowLatency ||
                           (shape.all_to_all == AllToAll::kDeepEp && phase != Phase::kPrefill);
  const bool own_tokens =
      deployment.pool.max_batch_tokens > 0 || !planning_of(base_).max_batch_tokens.empty();
  if (low_latency && rules.sized_by_decodes && requests == std::vector{0}) {
    requests = {128 * shape.tp / (1 + deployment.draft_tokens()),
                256 * shape.tp / (1 + deployment.draft_tokens())};
  }
  if (low_latency && !own_tokens && shape.all_to_all != AllToAll::kDeepEp &&
      rules.piece_tokens == 0 && (phase == Phase::kDecode || deployment.chunked_prefill)) {
    tokens = phase == Phase::kDecode ? std::vector{256} : std::vector{256, 1024};
  }
  std::vector<std::pair<int, int>> limits;
  for (const int budget : tokens) {
    for (const int batch : requests) limits.emplace_back(budget, batch);
  }
  return limits;
}

// The shapes that engines can launch: experts are spread over all of a stage's GPUs or none, and a
// pipeline's stages are tensor parallel.
std::vector<ReplicaShape> LayoutSpace::shapes(int most_gpus, Phase phase) const {
  const Node& node = base_.cluster.node;
  const int unit = std::min(8, node.gpus);
  const bool moe = base_.model.experts.count > 0;
  const AllToAll given = base_.deployment.pool.all_to_all;
  std::vector<ReplicaShape> all;
  for (int gpus = 1; gpus <= most_gpus;
       gpus = gpus < unit ? std::min(2 * gpus, unit) : gpus + unit) {
    for (int tp = 1; tp <= std::min(gpus, kWidestTp); tp *= 2) {
      if (gpus % tp != 0) continue;
      const int rest = gpus / tp;
      const bool fills_nvlink = tp == unit || (tp < unit && node.nvlink != Nvlink::kSwitch);
      if (rest == 1 || (fills_nvlink && rest <= kDeepestPp)) {
        all.push_back({tp, 1, 1, rest, given});
        if (moe && tp > 1) all.push_back({tp, 1, tp, rest, given});
      }
      if (!moe || rest == 1 || tp > unit) continue;
      all.push_back({tp, rest, gpus, 1, given});
      if (const auto exchange = exchange_for(all.back(), phase))
        all.push_back({tp, rest, gpus, 1, *exchange});
    }
  }
  return all;
}

std::vector<ReplicaDesign> LayoutSpace::designs(const ReplicaShape& shape, Phase phase) const {
  const PlacementSettings& placement = base_.placement;
  const int experts = base_.model.experts.count;
  std::vector<int> redundant{placement.redundant_experts};
  const bool open = placement.policy == PlacementPolicy::kContiguous &&
                    placement.redundant_experts == 0 && !placement.residency;
  if (open && shape.ep > 1) redundant = {shape.ep - experts % shape.ep, 0};
  if (!lists_.redundant_experts.empty() && shape.ep > 1) redundant = lists_.redundant_experts;
  // Only all-gather in vLLM copes with ranks that hold unequal numbers of experts.
  const bool even =
      base_.deployment.engine != Engine::kVllm || shape.all_to_all != AllToAll::kGatherScatter;

  const std::vector<std::pair<int, int>> limits = batch_limits(shape, phase);
  std::vector<ReplicaDesign> all;
  for (const int copies : redundant) {
    if (even && placement.policy != PlacementPolicy::kFile && (experts + copies) % shape.ep != 0)
      continue;
    for (const Dtype weights : lists_.weight_dtypes) {
      for (const Dtype kv : lists_.kv_dtypes) {
        for (const auto& [tokens, requests] : limits)
          all.push_back({shape, {weights, kv, copies}, tokens, requests, phase});
      }
    }
  }
  return all;
}

void LayoutSpace::apply(const Storing& storing, Scenario& scenario) const {
  scenario.deployment.weight_dtype = storing.weights;
  scenario.deployment.kv_dtype = storing.kv;
  scenario.placement = base_.placement;
  if (storing.redundant_experts == base_.placement.redundant_experts) return;
  scenario.placement.redundant_experts = storing.redundant_experts;
  if (scenario.placement.policy == PlacementPolicy::kContiguous)
    scenario.placement.policy = PlacementPolicy::kBalanced;
}

// `scenario` has the design's precisions and experts.
Pool LayoutSpace::pool_of(const Scenario& scenario, const ReplicaDesign& design,
                          int replicas) const {
  Pool given = base_.deployment.pool;
  const ReplicaShape& shape = design.shape;
  std::tie(given.tp, given.dp, given.ep, given.pp, given.all_to_all) =
      std::tie(shape.tp, shape.dp, shape.ep, shape.pp, shape.all_to_all);
  given.all_to_all_is_open = false;
  given.phase = design.phase;
  given.replicas = replicas;
  given.max_batch_tokens = design.max_batch_tokens;
  given.max_batch_requests = design.max_batch_requests;
  if (detail::engine_release(base_.deployment).refuses_requests_above_budget)
    given.max_batch_requests = std::min(given.max_batch_requests, given.max_batch_tokens);
  Pool pool = with_defaults(scenario, given);
  if (!layout_problem(scenario, pool)) detail::tune_defaults(scenario, given, pool);
  return pool;
}

LayoutSpace::Fit LayoutSpace::fit(const ReplicaDesign& design) {
  Fit fit;
  apply(design.storing, scratch_);
  Pool pool = pool_of(scratch_, design, 1);
  if (layout_problem(scratch_, pool)) return fit;
  const Model model = served_model(scratch_);
  const MemoryPlan memory = plan_memory(scratch_, model, pool);
  const Summary& input = demand_->input_tokens;
  const Summary& output = demand_->output_tokens;
  fit.out_of_memory = !memory.holds(input.p50 + output.p50);
  if (fit.out_of_memory) return fit;
  fit.holds_longest = memory.holds(input.max + (design.phase == Phase::kPrefill ? 1 : output.p50));
  const detail::PoolSetup setup(scratch_, pool);
  if (const auto refusals = detail::launch_refusals(setup, model, memory); !refusals.empty()) {
    fit.refusal = fmt::format("with {}, {}", layout_text(pool), refusals[0]);
    return fit;
  }
  const double seats = std::min<double>(
      kLargestBatch, memory.kv / memory.footprint.of(input.mean + output.mean / 2));
  if (design.max_batch_requests == 0 && design.phase != Phase::kPrefill &&
      seats > pool.max_batch_requests)
    fit.roomier_batch = static_cast<int>(std::bit_ceil(static_cast<unsigned>(seats)));

  auto& curve = curves_[{design.shape, design.storing.weights, design.storing.kv,
                         setup.deployment.graph_tokens(pool, false),
                         setup.deployment.graph_tokens(pool, true), setup.overlaps_scheduling()}];
  if (!curve) {
    // Redundant experts even out skew. The estimate routes evenly, so it would see only their cost.
    scratch_.placement.redundant_experts = 0;
    pool.profile = profile_;
    curve = std::make_shared<StepCurve>(scratch_, model, pool);
  }
  fit.estimate.emplace(base_, *demand_, pool, design.phase, memory, curve);
  return fit;
}

const LayoutSpace::Rating& LayoutSpace::rating(const ReplicaDesign& design) {
  const auto [entry, added] = ratings_.try_emplace(design);
  Rating& rating = entry->second;
  if (!added) return rating;
  rating = {fit(design)};
  if (!rating.estimate) return rating;
  rating.likely_rate = rating.estimate->highest_rate(1);
  rating.greatest_rate = bounded_ ? rating.estimate->highest_rate(kBoundingSpeed) : INFINITY;
  rating.idle_pressure = rating.estimate->idle_pressure();
  return rating;
}

Candidate LayoutSpace::rated(Candidate candidate) {
  const Rating& main = rating(candidate.main);
  double likely = main.likely_rate * candidate.replicas;
  double greatest = main.greatest_rate * candidate.replicas;
  candidate.idle_pressure = main.idle_pressure;
  if (candidate.prefill) {
    const Rating& prefill = rating(*candidate.prefill);
    likely = std::min(likely, prefill.likely_rate * candidate.prefill_replicas);
    greatest = std::min(greatest, prefill.greatest_rate * candidate.prefill_replicas);
    candidate.idle_pressure = std::max(main.idle_pressure, prefill.idle_pressure);
  }
  candidate.likely_load = likely / demand_->turns;
  candidate.greatest_load = greatest / demand_->turns;
  if (demand_->kind == Demand::Kind::kClients && likely > 0 && main.estimate) {  // Little's law
    const double rate = 0.95 * likely;
    candidate.likely_load = rate * main.estimate->e2e_ms(rate / candidate.replicas) / 1e3;
  }
  const Storing& storing = candidate.main.storing;
  candidate.roundings =
      static_cast<int>(bytes_of(storing.weights) < bytes_of(weight_dtype(base_.model))) +
      static_cast<int>(bytes_of(storing.kv) < bytes_of(base_.model.precision.kv));
  return candidate;
}

// The GPUs that are left go to the prefill layout that is estimated to do most with them.
std::optional<Candidate> LayoutSpace::with_prefill_pool(Candidate candidate,
                                                        const std::vector<ReplicaShape>& shapes) {
  const int node_gpus = base_.cluster.node.gpus;
  const int used = gpus_after(0, candidate.replicas, candidate.main.shape.gpus(), node_gpus);
  const int slots = base_.model.experts.count + candidate.main.storing.redundant_experts;
  double most = 0;
  for (const ReplicaShape& shape : shapes) {
    const int replicas =
        detail::replicas_in(used, candidate.nodes * node_gpus, shape.gpus(), node_gpus);
    if (replicas == 0 || slots % shape.ep != 0) continue;
    ReplicaDesign design{shape, candidate.main.storing, lists_.max_batch_tokens.back(),
                         lists_.max_batch_requests.back(), Phase::kPrefill};
    if (!rating(design).estimate) design.max_batch_tokens = lists_.max_batch_tokens.front();
    const double rate = rating(design).likely_rate * replicas;
    if (rate <= most) continue;
    most = rate;
    candidate.prefill = design;
    candidate.prefill_replicas = replicas;
  }
  return candidate.prefill ? std::optional(rated(candidate)) : std::nullopt;
}

// Adds the deployments that have separate pools for prefill and for decode.
void LayoutSpace::add_splits(int nodes, Listing& listing) {
  const int node_gpus = base_.cluster.node.gpus;
  const int gpus = nodes * node_gpus;
  const int grain = std::bit_ceil<unsigned>(ceil_div(gpus, 16));  // of the decode pool's size
  const std::vector<ReplicaShape> prefill_shapes = shapes(gpus - 1, Phase::kPrefill);
  for (const ReplicaShape& shape : shapes(gpus - 1, Phase::kDecode)) {
    if (shape.pp > 1) continue;
    for (const ReplicaDesign& design : designs(shape, Phase::kDecode)) {
      if (!rating(design).estimate) continue;
      std::vector<Candidate> splits;
      const int stride = ceil_div(grain, shape.gpus());
      for (int replicas = stride; replicas * shape.gpus() < gpus; replicas += stride) {
        if (auto split = with_prefill_pool({nodes, design, replicas}, prefill_shapes))
          splits.push_back(*split);
      }
      std::ranges::stable_sort(splits, std::greater{}, &Candidate::likely_load);
      splits.resize(std::min(splits.size(), kSplitsKept));
      listing.candidates.insert(listing.candidates.end(), splits.begin(), splits.end());
    }
  }
}

LayoutSpace::Listing LayoutSpace::list(int nodes) {
  constexpr int kLargestReplica = 1024;
  const Deployment& deployment = base_.deployment;
  const int node_gpus = base_.cluster.node.gpus;
  const int wanted = deployment.pool.replicas;
  Listing listing;
  for (const ReplicaShape& shape :
       shapes(std::min(nodes * node_gpus, kLargestReplica), deployment.phase)) {
    const int replicas = detail::replicas_in(0, nodes * node_gpus, shape.gpus(), node_gpus);
    if (replicas < wanted) continue;
    for (const ReplicaDesign& design : designs(shape, deployment.phase)) {
      const Rating& found = rating(design);
      listing.misfits += static_cast<int>(found.out_of_memory);
      if (!found.refusal.empty()) {
        ++listing.unlaunchable;
        if (listing.refusal.empty()) listing.refusal = found.refusal;
      }
      if (found.estimate)
        listing.candidates.push_back(rated({nodes, design, wanted > 0 ? wanted : replicas}));
    }
  }
  if (lists_.split_prefill && deployment.phase == Phase::kBoth && wanted == 0)
    add_splits(nodes, listing);
  return listing;
}

Scenario LayoutSpace::scenario_of(const Candidate& candidate) const {
  Scenario scenario = base_;
  scenario.cluster.nodes = candidate.nodes;
  apply(candidate.main.storing, scenario);
  scenario.deployment.pool = pool_of(scenario, candidate.main, candidate.replicas);
  if (candidate.prefill)
    scenario.deployment.prefill = pool_of(scenario, *candidate.prefill, candidate.prefill_replicas);
  return scenario;
}

int LayoutSpace::nodes_in_use(const Candidate& candidate) const {
  const int node_gpus = base_.cluster.node.gpus;
  int used = gpus_after(0, candidate.replicas, candidate.main.shape.gpus(), node_gpus);
  if (candidate.prefill)
    used = gpus_after(used, candidate.prefill_replicas, candidate.prefill->shape.gpus(), node_gpus);
  return ceil_div(used, node_gpus);
}

double LayoutSpace::estimated_pressure(const Candidate& candidate, double requests_per_s) {
  const auto of = [&](const ReplicaDesign& design, int replicas) {
    const std::optional<ReplicaEstimate>& estimate = rating(design).estimate;
    return estimate ? estimate->pressure_at(requests_per_s / replicas) : INFINITY;
  };
  return std::max(of(candidate.main, candidate.replicas),
                  candidate.prefill ? of(*candidate.prefill, candidate.prefill_replicas) : 0);
}

double LayoutSpace::estimated_tpot_ms(const Candidate& candidate, double requests_per_s) {
  const std::optional<ReplicaEstimate>& estimate = rating(candidate.main).estimate;
  return estimate ? estimate->tpot_ms(requests_per_s / candidate.replicas) : INFINITY;
}

}  // namespace moesim
