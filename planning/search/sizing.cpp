#include "planning/search/sizing.hpp"

#include <algorithm>
#include <cmath>

#include "models/sizes.hpp"
#include "planning/cash_flow.hpp"
#include "planning/money.hpp"
#include "sim/scenario/layout.hpp"

namespace moesim::detail {
namespace {

constexpr double kNoChance = -INFINITY;
constexpr double kTrialNoise = 0.02;  // in log speed: how far a verdict moves with the seed
// Beyond this margin a pass is all but sure, and the plainer deployment is preferred.
constexpr double kAmpleMargin = 2;
constexpr double kMarginForNovelty = 0.05;

const Node& node_under(const Design& design) { return design.set->base().cluster.node; }

}  // namespace

// What does not change while one goal is weighed.
struct Asked {
  const Goal& goal;
  double deviations = deviations_for(goal.confidence);

  int serving(const Design& design, int replicas) const {
    return replicas - spare_replicas(design.set->base(), design.gpus(), node_under(design));
  }

  Duty main_duty(const Design& design, int replicas) const {
    const Demand& demand = design.set->demand();
    const bool clients = demand.kind == Demand::Kind::kClients;
    return {goal.load * (clients ? 1 : demand.turns) / serving(design, replicas), clients,
            design.doubts.at(deviations), goal.most_tpot_ms};
  }

  // That reach the prefill pool. In a closed loop that is as many as the decode pool ends, here
  // rounded up to one of a few values.
  double requests_per_s(const Design& decode, int replicas) const {
    const Duty duty = main_duty(decode, replicas);
    if (!duty.in_clients) return goal.load * decode.set->demand().turns;
    const LoadPoint point = decode.curve.at(duty);
    const double rate = point.requests_per_s * std::min(1.0, duty.load / point.clients) *
                        serving(decode, replicas) / duty.handicap.slowdown;
    return std::exp2(std::ceil(16 * std::log2(rate)) / 16);
  }

  Duty prefill_duty(const Design& design, int replicas, double rate) const {
    return {rate / serving(design, replicas), false, design.doubts.at(deviations)};
  }

  double margin(const Design& design, const Duty& duty) const {
    if (!(duty.load > 0 && std::isfinite(duty.load))) return kNoChance;  // all are spares
    for (const Design::Failure& failure : design.failures) {
      if (goal.confidence >= failure.confidence && duty.load >= failure.load &&
          !(goal.thorough && failure.inferred))
        return kNoChance;
    }
    return (design.speed.mean - std::log(design.curve.speed_for(duty))) /
           std::sqrt(design.speed.variance + kTrialNoise * kTrialNoise);
  }
};

namespace {

// About that of the chance that both pools hold.
double joint_margin(double a, double b) {
  constexpr double kOfEquals = 0.5;
  const double least = std::min(a, b);
  return least == kNoChance ? least : least - kOfEquals * std::exp(-std::abs(a - b));
}

double appeal(const Proposal& proposal) {
  return std::min(proposal.margin, kAmpleMargin) + proposal.margin * 1e-3 -
         kMarginForNovelty * proposal.main->novelty;
}

void keep_better(std::optional<Proposal>& best, const std::optional<Proposal>& other) {
  if (other && other->margin > kNoChance && (!best || appeal(*other) > appeal(*best))) best = other;
}

int gpus_with(int used, int replicas, const Design& design) {
  return gpus_after(used, replicas, design.gpus(), node_under(design).gpus);
}

}  // namespace

Duties duties_of(const Proposal& proposal, const Goal& goal) {
  const Asked asked{goal};
  Duties duties{asked.main_duty(*proposal.main, proposal.replicas)};
  if (proposal.prefill != nullptr) {
    duties.prefill = asked.prefill_duty(*proposal.prefill, proposal.prefill_replicas,
                                        asked.requests_per_s(*proposal.main, proposal.replicas));
  }
  return duties;
}

double merit_for(const Design& design, const Goal& goal, int most_gpus) {
  if (goal.faithful && !design.faithful) return kNoChance;
  const Asked asked{goal};
  const int spares = -asked.serving(design, 0);
  const int most = most_gpus / design.gpus();
  if (most <= spares) return kNoChance;
  // A closed loop's rate is not known before its decode pool is, so the most a GPU can do counts.
  const bool follows =
      design.phase() == Phase::kPrefill && design.set->base().deployment.phase != Phase::kPrefill;
  if (follows && design.set->demand().kind == Demand::Kind::kClients) {
    const LoadPoint& full = design.curve.points.back();
    return full.requests_per_s / design.gpus() / std::max(1.0, full.ttft_pressure);
  }
  const auto shortfall = [&](int replicas) {
    return design.curve.speed_for(asked.main_duty(design, replicas)) / std::exp(design.speed.mean);
  };
  if (const double least = shortfall(most); least > 1) return -2.0 * most_gpus * least;
  int low = spares;
  int high = most;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    (shortfall(middle) > 1 ? low : high) = middle;
  }
  // Half way between the whole replicas and the part of them that is needed.
  return -high * design.gpus() * (1 + shortfall(high)) / 2;
}

// The likeliest way to fill some hardware.
class Sizing::Filling {
 public:
  Filling(const Sizing& sizing, const Hardware& hardware, const Goal& goal)
      : sizing_(sizing),
        hardware_(hardware),
        asked_{goal},
        node_gpus_(sizing.main_->base().cluster.node.gpus),
        gpus_(hardware.nodes * node_gpus_) {
    const std::string& fabric = sizing.main_->fabrics()[hardware.fabric].name;
    for (Design& design : sizing.prefill_->designs()) {
      if (design.phase() == Phase::kPrefill &&
          sizing.prefill_->fabrics()[design.stack.fabric].name == fabric)
        prefills_[group_of(design)].push_back(&design);
    }
  }

  std::optional<Proposal> likeliest() {
    const Deployment& given = sizing_.main_->base().deployment;
    for (Design& design : sizing_.main_->designs()) {
      if (design.stack.fabric != hardware_.fabric || (asked_.goal.faithful && !design.faithful) ||
          design.novelty > asked_.goal.most_novelty)
        continue;
      if (design.phase() == given.phase && !sizing_.mixed()) {
        const int room = replicas_in(0, gpus_, design.gpus(), node_gpus_);
        const int replicas = given.pool.replicas > 0 ? given.pool.replicas : room;
        if (replicas <= room)
          keep_better(best_, Proposal{&design, replicas, nullptr, 0, 0,
                                      asked_.margin(design, asked_.main_duty(design, replicas))});
      } else if (design.phase() == Phase::kDecode) {
        split(design);
      }
    }
    return best_;
  }

 private:
  using Group = std::tuple<Engine, Dtype, Dtype>;
  static Group group_of(const Design& design) {
    return {design.stack.engine, design.replica.storing.weights, design.replica.storing.kv};
  }

  void split(Design& decode) {
    for (int replicas = replicas_in(0, gpus_, decode.gpus(), node_gpus_); replicas > 0;
         --replicas) {
      const double margin = asked_.margin(decode, asked_.main_duty(decode, replicas));
      if (margin == kNoChance ||
          (best_ && appeal({.main = &decode, .margin = margin}) <= appeal(*best_)))
        return;
      Proposal proposal = prefill_pool(decode, sizing_.mixed() ? 0 : gpus_with(0, replicas, decode),
                                       asked_.requests_per_s(decode, replicas));
      proposal.main = &decode;
      proposal.replicas = replicas;
      proposal.margin = joint_margin(margin, proposal.margin);
      keep_better(best_, proposal);
      if (sizing_.mixed()) return;
    }
  }

  // On the GPUs after the first `used`.
  Proposal prefill_pool(const Design& decode, int used, double rate) {
    const std::pair taken{decode.stack.drafts, decode.replica.storing.redundant_experts};
    const auto [entry, added] =
        pools_.try_emplace({group_of(decode), taken, used, rate}, Proposal{.margin = kNoChance});
    if (!added) return entry->second;
    const Scenario& base = sizing_.prefill_->base();
    const int node_gpus = base.cluster.node.gpus;
    const int gpus = sizing_.mixed() ? hardware_.prefill_nodes * node_gpus : gpus_;
    for (Design* design : prefills_[group_of(decode)]) {
      if ((base.model.experts.count + taken.second) % design->replica.shape.ep != 0 ||
          design->misfits.contains(taken))
        continue;
      const int replicas = replicas_in(used, gpus, design->gpus(), node_gpus);
      const double margin = asked_.margin(*design, asked_.prefill_duty(*design, replicas, rate));
      if (margin > entry->second.margin) entry->second = {nullptr, 0, design, replicas, 0, margin};
    }
    return entry->second;
  }

  const Sizing& sizing_;
  Hardware hardware_;
  Asked asked_;
  int node_gpus_;
  int gpus_;
  std::map<Group, std::vector<Design*>> prefills_;
  std::map<std::tuple<Group, std::pair<int, int>, int, double>, Proposal> pools_;
  std::optional<Proposal> best_;
};

Sizing::Sizing(DesignSet& main, DesignSet& prefill)
    : main_(&main),
      prefill_(&prefill),
      planning_(planning_of(main.base())),
      weights_(weight_bytes(served_model(main.base()))) {}

// A scenario has one rent, so two types of node take their mean.
CostSettings Sizing::costs_of(const Hardware& hardware) const {
  CostSettings costs = main_->base().cost;
  if (costs.rent_usd_per_gpu_hour && hardware.prefill_nodes > 0) {
    const double main = hardware.nodes * main_->base().cluster.node.gpus;
    const double prefill = hardware.prefill_nodes * prefill_->base().cluster.node.gpus;
    costs.rent_usd_per_gpu_hour = std::lerp(*costs.rent_usd_per_gpu_hour,
                                            prefill_->base().cost.rent_usd_per_gpu_hour.value_or(0),
                                            prefill / (main + prefill));
  }
  return costs;
}

double Sizing::price_of(const Hardware& hardware) const {
  const auto [entry, added] = prices_.try_emplace(hardware, INFINITY);
  if (!added) return entry->second;
  Purchase purchase{costs_of(hardware), {}, weights_};
  const KvStorage storage = main_->base().measured_cluster({}).kv_storage;
  for (const auto& [set, nodes] :
       {std::pair{main_, hardware.nodes}, {prefill_, hardware.prefill_nodes}}) {
    const Cluster cluster{set->base().cluster.node, nodes, main_->fabrics()[hardware.fabric],
                          storage};
    if (nodes > 0) purchase.hardware.push_back({cluster, cluster.gpus(), 1});
  }
  const Cost cost = purchase.cost();
  if (purchase.gpus() <= planning_.max_gpus && broken_limits(planning_, cost).empty())
    entry->second = cash_flow({{cost}}, purchase.settings, planning_).present_usd;
  return entry->second;
}

int Sizing::nodes_below(double usd, Hardware hardware, int Hardware::*count) const {
  int low = 0;
  for (int high = planning_.max_gpus + 1; high - low > 1;) {
    hardware.*count = (low + high) / 2;
    const int gpus = hardware.nodes * main_->base().cluster.node.gpus +
                     hardware.prefill_nodes * prefill_->base().cluster.node.gpus;
    (gpus <= planning_.max_gpus && price_of(hardware) < usd ? low : high) = hardware.*count;
  }
  return low;
}

int Sizing::most_nodes(double below_usd) const {
  int most = 0;
  for (int fabric = 0; fabric < std::ssize(main_->fabrics()); ++fabric)
    most = std::max(most, nodes_below(below_usd, {fabric}, &Hardware::nodes));
  return most;
}

int Sizing::clusters_over_limits() const {
  const int allowed = planning_.max_gpus / main_->base().cluster.node.gpus;
  int over = 0;
  for (int fabric = 0; fabric < std::ssize(main_->fabrics()); ++fabric) {
    const int within = nodes_below(INFINITY, {fabric}, &Hardware::nodes);
    over += std::max(0, allowed - std::max(within, fabric > 0 ? 1 : 0));
  }
  return over;
}

Sizing::Hardware Sizing::hardware_of(const Proposal& proposal) const {
  int gpus = gpus_with(0, proposal.replicas, *proposal.main);
  int own_nodes = 0;
  if (mixed()) {
    own_nodes = ceil_div(gpus_with(0, proposal.prefill_replicas, *proposal.prefill),
                         node_under(*proposal.prefill).gpus);
  } else if (proposal.prefill != nullptr) {
    gpus = gpus_with(gpus, proposal.prefill_replicas, *proposal.prefill);
  }
  return {proposal.main->stack.fabric, ceil_div(gpus, node_under(*proposal.main).gpus), own_nodes};
}

std::optional<Proposal> Sizing::likeliest_on(int nodes, const Goal& goal) const {
  return Filling(*this, {0, nodes}, goal).likeliest();
}

std::optional<Proposal> Sizing::likeliest_below(double usd, const Goal& goal) const {
  std::optional<Proposal> best;
  for (int fabric = 0; fabric < std::ssize(main_->fabrics()); ++fabric) {
    const int most = nodes_below(usd, {fabric, 0, mixed() ? 1 : 0}, &Hardware::nodes);
    // A single node has no fabric to choose.
    if (most == 0 || (most == 1 && fabric > 0 && !mixed())) continue;
    for (int nodes = mixed() ? 1 : most; nodes <= most; ++nodes) {
      const int prefill_nodes =
          mixed() ? nodes_below(usd, {fabric, nodes}, &Hardware::prefill_nodes) : 0;
      keep_better(best, Filling(*this, {fabric, nodes, prefill_nodes}, goal).likeliest());
    }
  }
  if (best) best->usd = price_of(hardware_of(*best));
  return best;
}

Proposal Sizing::cheapest_with(double margin, Proposal dearest, const Goal& goal) const {
  constexpr double kNearEnough = 0.97;
  for (double low = 0; low < dearest.usd * kNearEnough;) {
    const double middle = (low + dearest.usd) / 2;
    const std::optional<Proposal> found = likeliest_below(middle, goal);
    if (found && found->margin >= margin) {
      dearest = *found;
    } else {
      low = middle;
    }
  }
  return dearest;
}

std::vector<Proposal> Sizing::with_a_node_less(const Proposal& proposal, const Goal& goal) const {
  const Asked asked{goal};
  std::vector<Proposal> smaller;
  for (const auto count : {&Proposal::replicas, &Proposal::prefill_replicas}) {
    Proposal less = proposal;
    while (--(less.*count) > 0 && hardware_of(less) == hardware_of(proposal)) {
    }
    if (less.*count <= 0) continue;
    const Duties duties = duties_of(less, goal);
    less.margin = asked.margin(*less.main, duties.main);
    if (less.prefill != nullptr)
      less.margin = joint_margin(less.margin, asked.margin(*less.prefill, duties.prefill));
    less.usd = price_of(hardware_of(less));
    if (less.margin > kNoChance) smaller.push_back(less);
  }
  return smaller;
}

Scenario Sizing::scenario_of(const Proposal& proposal) const {
  Scenario scenario = main_->scenario_of(*proposal.main, proposal.replicas, proposal.prefill,
                                         proposal.prefill_replicas);
  scenario.cost = costs_of(hardware_of(proposal));
  return scenario;
}

}  // namespace moesim::detail
