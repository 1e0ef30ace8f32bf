#include "planning/search/designs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "planning/search/offers.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim::detail {
namespace {

constexpr int kSeedBudget = 4096;  // tokens a step
constexpr int kSeedSizes = 4;      // of a replica, each twice the last, from the first that fits
constexpr int kMostReplicaGpus = 1024;

Dtype least_rounded(const std::vector<Dtype>& offered, Dtype checkpoint) {
  return std::ranges::min(offered, {}, [&](Dtype each) {
    const double more = (bytes_of(each) - bytes_of(checkpoint)).value;
    return std::pair{std::max(0.0, -more), more};
  });
}

// Of all the choices but the shape.
int differences(const ReplicaDesign& a, const ReplicaDesign& b) {
  return static_cast<int>(a.storing.weights != b.storing.weights) +
         static_cast<int>(a.storing.kv != b.storing.kv) +
         static_cast<int>(a.storing.redundant_experts != b.storing.redundant_experts) +
         static_cast<int>(a.max_batch_tokens != b.max_batch_tokens ||
                          a.max_batch_requests != b.max_batch_requests);
}

// Another shape of its size, or its kind of shape at up to half or twice the size.
bool is_next_to(const ReplicaShape& a, const ReplicaShape& b) {
  const auto kind = [](const ReplicaShape& of) {
    return std::tuple{of.dp > 1 ? of.tp : 0, of.ep > 1, of.all_to_all};
  };
  return a.gpus() == b.gpus() || ((kind(a) == kind(b) || std::min(a.gpus(), b.gpus()) == 1) &&
                                  a.gpus() <= 2 * b.gpus() && b.gpus() <= 2 * a.gpus());
}

}  // namespace

bool Design::goes_with(const Design& prefill) const {
  const Storing& own = replica.storing;
  return stack.fabric == prefill.stack.fabric && stack.engine == prefill.stack.engine &&
         own.weights == prefill.replica.storing.weights && own.kv == prefill.replica.storing.kv &&
         (set->base().model.experts.count + own.redundant_experts) % prefill.replica.shape.ep == 0;
}

DesignSet::DesignSet(Scenario scenario, const Demand& demand, LayoutSpace::Precisions choices)
    : base_(std::move(scenario)),
      demand_(&demand),
      choices_(choices),
      fabrics_{base_.cluster.fabric},
      engines_{base_.deployment.engine},
      drafts_{base_.deployment.speculative} {
  if (choices == LayoutSpace::Precisions::kSearched) {
    fabrics_ = fabrics_on_offer(base_);
    engines_ = engines_on_offer(base_);
    drafts_ = drafts_on_offer(base_);
  }
  const PlanningSettings& lists = space({0, engines_[0], 0}).lists();
  faithful_ = {least_rounded(lists.weight_dtypes, weight_dtype(base_.model)),
               least_rounded(lists.kv_dtypes, base_.model.precision.kv)};
}

LayoutSpace& DesignSet::space(const Stack& stack) {
  if (const auto found = spaces_.find(stack); found != spaces_.end()) return found->second;
  Scenario scenario = base_;
  scenario.cluster.fabric = fabrics_[stack.fabric];
  scenario.deployment.speculative = drafts_[stack.drafts];
  change_engine(scenario.deployment, stack.engine);
  return spaces_.try_emplace(stack, std::move(scenario), *demand_, choices_).first->second;
}

std::vector<Phase> DesignSet::phases() const {
  const Deployment& deployment = base_.deployment;
  if (deployment.phase != Phase::kBoth || deployment.pool.replicas > 0 ||
      !planning_of(base_).split_prefill)
    return {deployment.phase};
  return {Phase::kBoth, Phase::kPrefill, Phase::kDecode};
}

const std::vector<ReplicaShape>& DesignSet::shapes(const Stack& stack, Phase phase) {
  const auto [entry, added] = shapes_.try_emplace({stack.engine, phase});
  if (added) {
    entry->second = space(stack).shapes(most_gpus_, phase);
    if (phase == Phase::kDecode && base_.deployment.phase != phase)
      std::erase_if(entry->second, [](const ReplicaShape& shape) { return shape.pp > 1; });
  }
  return entry->second;
}

// A prefill pool takes its drafts and redundant experts from its decode pool, so it has no choice
// of them.
std::vector<Stack> DesignSet::stacks_for(Phase phase) const {
  const bool follows = phase == Phase::kPrefill && base_.deployment.phase != phase;
  std::vector<Stack> stacks;
  for (int fabric = 0; fabric < std::ssize(fabrics_); ++fabric) {
    for (const Engine engine : engines_) {
      for (int drafts = 0; drafts < (follows ? 1 : std::ssize(drafts_)); ++drafts)
        stacks.push_back({fabric, engine, drafts});
    }
  }
  return stacks;
}

std::vector<ReplicaDesign> DesignSet::variants(const Stack& stack, const ReplicaShape& shape,
                                               Phase phase) {
  std::vector<ReplicaDesign> all = space(stack).designs(shape, phase);
  if (phase != Phase::kPrefill || base_.deployment.phase == phase || all.empty()) return all;
  const auto copies = [](const ReplicaDesign& each) { return each.storing.redundant_experts; };
  const int fewest = copies(std::ranges::min(all, {}, copies));
  std::erase_if(all, [&](const ReplicaDesign& each) { return copies(each) != fewest; });
  return all;
}

// Designs differ little in their doubts, so one is worked out for each kind. Trials use their own.
Doubts DesignSet::doubts_about(const Design& design) {
  const bool split = design.phase() != base_.deployment.phase;
  const std::tuple kind{design.stack.engine, drafts_[design.stack.drafts].has_value(),
                        design.replica.storing.weights, split};
  if (const auto found = doubts_.find(kind); found != doubts_.end()) return found->second;
  try {
    return doubts_[kind] = doubts_of(resolve(scenario_of(design, 1, split ? &design : nullptr, 1)));
  } catch (const InputError&) {  // its trial reports that
    return {};
  }
}

Design* DesignSet::add(const Stack& stack, const ReplicaDesign& replica) {
  const auto [entry, added] = seen_.try_emplace({stack, replica});
  if (!added) return entry->second;
  const LayoutSpace::Fit fit = space(stack).fit(replica);
  // A request that is turned away misses the SLO, unless the SLO allows for some.
  const bool turns_away = fit.estimate && !fit.holds_longest && !base_.slo.limits.empty() &&
                          !base_.slo.limits.contains("rejected_share");
  out_of_memory_ += static_cast<int>(fit.out_of_memory);
  unlaunchable_ += static_cast<int>(!fit.refusal.empty());
  if (refusal_.empty()) refusal_ = fit.refusal;
  if (!fit.estimate) return nullptr;

  Design& design = designs_.emplace_back(Design{this, stack, replica, fit.estimate->load_curve()});
  entry->second = &design;
  design.doubts = doubts_about(design);
  design.speed = beliefs_.about(stack, replica);
  if (turns_away) design.speed.mean -= 1;
  const Storing& storing = replica.storing;
  const int roundings = static_cast<int>(bytes_of(storing.weights) < bytes_of(faithful_.weights)) +
                        static_cast<int>(bytes_of(storing.kv) < bytes_of(faithful_.kv));
  design.faithful = roundings == 0;
  design.novelty = 2 * roundings + static_cast<int>(stack.engine != engines_[0]) +
                   static_cast<int>(stack.drafts > 0) +
                   static_cast<int>(replica.phase != base_.deployment.phase);
  if (fit.roomier_batch > 0 && design.curve.points.back().token_pressure < kFarBeyondLimit) {
    ReplicaDesign roomier = replica;
    roomier.max_batch_requests = fit.roomier_batch;
    add(stack, roomier);
  }
  return &design;
}

// With the model's shape and precisions, and otherwise as near to it as the stack allows.
Design* DesignSet::add_like(const Stack& stack, const ReplicaDesign& model) {
  std::optional<ReplicaShape> shape;
  for (const ReplicaShape& each : shapes(stack, model.phase)) {
    ReplicaShape same = model.shape;
    if (same.all_to_all != AllToAll::kGatherScatter && each.all_to_all != AllToAll::kGatherScatter)
      same.all_to_all = each.all_to_all;  // engines have different exchanges
    if (each == same) shape = each;
  }
  if (!shape) return nullptr;
  std::vector<ReplicaDesign> all = variants(stack, *shape, model.phase);
  std::erase_if(all, [&](const ReplicaDesign& each) {
    return each.storing.weights != model.storing.weights || each.storing.kv != model.storing.kv;
  });
  if (all.empty()) return nullptr;
  Design* const nearest =
      add(stack, std::ranges::min(all, {}, [&](const ReplicaDesign& each) {
            return std::tuple{
                (each.storing.redundant_experts > 0) != (model.storing.redundant_experts > 0),
                std::abs(std::log(1.0 * each.max_batch_tokens / model.max_batch_tokens)),
                std::abs(each.max_batch_requests - model.max_batch_requests)};
          }));
  if (nearest != nullptr) return nearest;
  return add(stack, std::ranges::min(all, {}, [](const ReplicaDesign& each) {  // the least memory
               return std::tuple{each.storing.redundant_experts, each.max_batch_tokens,
                                 each.max_batch_requests};
             }));
}

void DesignSet::seed_sizes(const Stack& stack, Phase phase, Storing storing) {
  const std::vector<ReplicaShape>& all = shapes(stack, phase);
  const int wanted = base_.deployment.pool.replicas;
  std::set<int> fitting;
  for (const ReplicaShape& shape : all) {
    const int gpus = shape.gpus();
    if (fitting.size() == kSeedSizes && !fitting.contains(gpus)) return;
    if (gpus * wanted > most_gpus_) return;
    const bool plain =
        std::has_single_bit(static_cast<unsigned>(gpus)) && (shape.dp == 1 || shape.tp == 1);
    if (!plain && (gpus != all.back().gpus() || !fitting.empty())) continue;
    if (add_like(stack, {shape, storing, kSeedBudget, 0, phase}) != nullptr) fitting.insert(gpus);
  }
}

void DesignSet::seed(int most_gpus, Breadth breadth) {
  most_gpus_ = std::min(most_gpus, kMostReplicaGpus);
  for (const Phase phase : phases()) {
    for (const Stack& stack : stacks_for(phase)) {
      if (breadth == Breadth::kEverything) {
        for (const ReplicaShape& shape : shapes(stack, phase)) {
          for (const ReplicaDesign& replica : variants(stack, shape, phase)) add(stack, replica);
        }
        continue;
      }
      if (stack.fabric > 0 || stack.drafts > 0 ||
          (breadth == Breadth::kFirstEngine && stack.engine != engines_[0]))
        continue;
      const PlanningSettings& lists = space(stack).lists();
      const auto fewest_bits = [](const std::vector<Dtype>& of) {
        return std::ranges::min(of, {}, [](Dtype each) { return bytes_of(each); });
      };
      seed_sizes(stack, phase, {fewest_bits(lists.weight_dtypes), fewest_bits(lists.kv_dtypes), 1});
      if (breadth == Breadth::kAllEngines)
        seed_sizes(stack, phase, {faithful_.weights, faithful_.kv, 1});
    }
  }
}

bool DesignSet::expand(Design& design) {
  if (std::exchange(design.expanded, true)) return false;
  const Stack& own = design.stack;
  ReplicaDesign replica = design.replica;
  const std::vector<ReplicaDesign> all = variants(own, replica.shape, replica.phase);
  if (std::ranges::count(all, replica) == 0) replica.max_batch_requests = 0;  // it is a roomier one
  for (const ReplicaDesign& other : all) {
    if (differences(other, replica) == 1) add(own, other);
  }
  for (const Stack& stack : stacks_for(replica.phase)) {
    const std::array differs{stack.fabric != own.fabric, stack.engine != own.engine,
                             stack.drafts != own.drafts};
    if (std::ranges::count(differs, true) == 1) add_like(stack, replica);
  }
  for (const ReplicaShape& shape : shapes(own, replica.phase)) {
    ReplicaDesign other = replica;
    other.shape = shape;
    if (replica.shape.ep == 1) other.storing.redundant_experts = 1;
    if (is_next_to(shape, replica.shape)) add_like(own, other);
  }
  return true;
}

Design* DesignSet::to_go_with(const Design& design, const Design& partner) {
  const std::string& wired = partner.set->fabrics_[partner.stack.fabric].name;
  const auto fabric = std::ranges::find(fabrics_, wired, &Fabric::name);
  if (fabric == fabrics_.end() || std::ranges::count(engines_, partner.stack.engine) == 0)
    return nullptr;
  ReplicaDesign replica = design.replica;
  replica.storing.weights = partner.replica.storing.weights;
  replica.storing.kv = partner.replica.storing.kv;
  return add_like(
      {static_cast<int>(fabric - fabrics_.begin()), partner.stack.engine, design.stack.drafts},
      replica);
}

void DesignSet::climb(const std::function<double(const Design&)>& merit, std::size_t few) {
  std::map<Phase, std::multimap<double, Design*, std::greater<>>> ranked;
  for (std::size_t rated = 0; rated < designs_.size();) {
    for (; rated < designs_.size(); ++rated) {
      Design& design = designs_[rated];
      if (const double value = merit(design); std::isfinite(value))
        ranked[design.phase()].emplace(value, &design);
    }
    // The best of each few kinds, as a design's variants would otherwise crowd out all else.
    std::map<Phase, std::vector<Design*>> best;
    for (const auto& [phase, designs] : ranked) {
      std::set<std::pair<Engine, ReplicaShape>> kinds;
      for (const auto& [value, design] : designs) {
        if (kinds.size() == few) break;
        if (kinds.emplace(design->stack.engine, design->replica.shape).second)
          best[phase].push_back(design);
      }
      for (Design* design : best[phase]) expand(*design);
    }
    for (const Design* prefill : best[Phase::kPrefill]) {
      for (const Design* decode : best[Phase::kDecode]) {
        to_go_with(*prefill, *decode);
        to_go_with(*decode, *prefill);
      }
    }
  }
}

bool DesignSet::runs_beside(Design& prefill, const Design& decode) {
  ReplicaDesign replica = prefill.replica;
  replica.storing = decode.replica.storing;
  if (space({prefill.stack.fabric, prefill.stack.engine, decode.stack.drafts})
          .fit(replica)
          .estimate)
    return true;
  prefill.misfits.emplace(decode.stack.drafts, replica.storing.redundant_experts);
  return false;
}

void DesignSet::observe(const Design& design, double log_speed, double noise) {
  beliefs_.observe(design.speed, log_speed, noise);
  for (Design& each : designs_) beliefs_.update(each.speed);
}

Scenario DesignSet::scenario_of(const Design& main, int replicas, const Design* prefill,
                                int prefill_replicas) {
  Scenario scenario = space(main.stack).scenario_of({1, main.replica, replicas});
  if (prefill != nullptr) {
    ReplicaDesign replica = prefill->replica;
    replica.storing = main.replica.storing;
    LayoutSpace& its =
        prefill->set->space({prefill->stack.fabric, main.stack.engine, main.stack.drafts});
    Pool& pool = scenario.deployment.prefill.emplace(
        its.scenario_of({1, replica, prefill_replicas}).deployment.pool);
    if (prefill->set != this) pool.node = its.base().cluster.node;
  }
  scenario.cluster.nodes = site_replicas(scenario).parts[0].nodes;
  return scenario;
}

}  // namespace moesim::detail
