#include "planning/search/hardware_search.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace moesim::detail {
namespace {

using Breadth = DesignSet::Breadth;

// Of a whole catalog, this many node types are simulated, and the scenario's own. Any other is only
// if a first look finds a plan within this factor of the winner's cost.
constexpr std::size_t kShortlistedNodes = 3;
constexpr double kWorthALook = 1.3;

void on_each(const std::vector<PlanSearch*>& searches,
             const std::function<void(PlanSearch&)>& work) {
  for_each_index(searches.size(), [&](std::size_t i) { work(*searches[i]); });
}

// KV can move only between GPUs of one make, and a scenario either owns or rents.
bool can_pair(const Scenario& a, const Scenario& b) {
  return a.cluster.node.gpu.from_amd() == b.cluster.node.gpu.from_amd() &&
         a.cost.rent_usd_per_gpu_hour.has_value() == b.cost.rent_usd_per_gpu_hour.has_value();
}

}  // namespace

HardwareSearch::HardwareSearch(Trials& trials, const Scenario& scenario,
                               const std::vector<Scenario>& offers)
    : trials_(&trials), planning_(planning_of(scenario)) {
  for (const Scenario& offer : offers) {
    DesignSet& set = sets_.emplace_back(offer, trials.demand(), LayoutSpace::Precisions::kSearched);
    searches_.emplace_back(trials, set, set);
  }
}

HardwareSearch::Found HardwareSearch::best_so_far(const Goal& goal) {
  const auto rank = [](const Found& each) {
    return std::pair{each.usd(), each && !each.outcome->proposal.faithful()};
  };
  Found best;
  for (PlanSearch& search : searches_) {
    if (const Found found{&search, search.best(goal)}; rank(found) < rank(best)) best = found;
  }
  return best;
}

HardwareSearch::Found HardwareSearch::confirmed(const Goal& goal,
                                                const std::function<void()>& resume) {
  while (const Found leader = best_so_far(goal)) {
    if (leader.search->confirm(*leader.outcome)) return leader;
    resume();
  }
  return {};
}

std::vector<PlanSearch*> HardwareSearch::shortlist(const std::vector<double>& likely_usd) {
  std::vector<std::size_t> order(sets_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return likely_usd[i]; });
  std::vector<PlanSearch*> chosen;
  for (const std::size_t i : order) {
    if (chosen.size() < kShortlistedNodes || i == 0 || !planning_.nodes.empty())
      chosen.push_back(&searches_[i]);
  }
  return chosen;
}

void HardwareSearch::pair_up() {
  if (!planning_.mixed_gpus || !planning_.split_prefill ||
      sets_[0].base().deployment.phase != Phase::kBoth)
    return;
  for (PlanSearch* decode : contenders_) {
    for (PlanSearch* prefill : contenders_) {
      if (decode != prefill && can_pair(decode->designs().base(), prefill->designs().base()) &&
          pairs_.emplace(decode, prefill).second)
        searches_.emplace_back(*trials_, decode->designs(), prefill->designs());
    }
  }
}

HardwareSearch::Found HardwareSearch::find_winner(const Goal& goal) {
  const double attempts = planning_.attempts;
  std::vector<double> likely_usd(sets_.size());
  if (planning_.nodes.empty() && sets_.size() > kShortlistedNodes) {
    for_each_index(sets_.size(), [&](std::size_t i) {
      trials_->throw_if_stopped();
      searches_[i].explore(goal, Breadth::kFirstEngine);
      likely_usd[i] = searches_[i].likely_usd(goal);
    });
  }
  contenders_ = shortlist(likely_usd);
  shortlisted_.insert(contenders_.begin(), contenders_.end());
  on_each(contenders_, [&](PlanSearch& search) {
    search.explore(goal, Breadth::kAllEngines);
    search.improve(goal, INFINITY, attempts / 2);
  });
  const double to_beat = best_so_far(goal).usd();
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    if (std::ranges::count(contenders_, &searches_[i]) == 0 &&
        likely_usd[i] < kWorthALook * to_beat)
      contenders_.push_back(&searches_[i]);
  }
  const auto search_on = [&] {
    const double usd = best_so_far(goal).usd();
    on_each(contenders_, [&](PlanSearch& search) {
      search.explore(goal, Breadth::kAllEngines);
      search.improve(goal, usd, attempts);
    });
    pair_up();
    for (std::size_t i = sets_.size(); i < searches_.size(); ++i) {
      const Found leader = best_so_far(goal);
      if (leader || std::isfinite(searches_[i].likely_usd(goal)))
        searches_[i].improve(goal, leader.usd(), attempts / 2);
    }
    for (PlanSearch& search : searches_) search.trim(goal, best_so_far(goal).usd());
    if (const Found leader = best_so_far(goal)) leader.search->simplify(goal);
  };
  search_on();
  return confirmed(goal, search_on);
}

HardwareSearch::Found HardwareSearch::find_alternative(const Goal& goal) {
  std::vector<double> likely_usd(contenders_.size());
  for_each_index(contenders_.size(), [&](std::size_t i) {
    contenders_[i]->explore(goal, Breadth::kAllEngines);
    likely_usd[i] = contenders_[i]->likely_usd(goal);
  });
  std::vector<std::size_t> order(contenders_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return likely_usd[i]; });
  for (const std::size_t i : order)
    contenders_[i]->improve(goal, best_so_far(goal).usd(), planning_.attempts / 3.0);
  if (const Found leader = best_so_far(goal)) leader.search->trim(goal, leader.usd());
  return best_so_far(goal);
}

HardwareSearch::Found HardwareSearch::exhaust(const Goal& goal) {
  contenders_.clear();
  for (std::size_t i = 0; i < sets_.size(); ++i) contenders_.push_back(&searches_[i]);
  on_each(contenders_, [&](PlanSearch& search) { search.explore(goal, Breadth::kEverything); });
  pair_up();
  const auto search_on = [&] {
    const double usd = best_so_far(goal).usd();
    on_each(contenders_, [&](PlanSearch& search) { search.exhaust(goal, usd); });
    for (std::size_t i = sets_.size(); i < searches_.size(); ++i)
      searches_[i].exhaust(goal, best_so_far(goal).usd());
  };
  search_on();
  return confirmed(goal, search_on);
}

}  // namespace moesim::detail
