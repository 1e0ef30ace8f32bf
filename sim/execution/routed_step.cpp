#include "sim/execution/routed_step.hpp"

#include <algorithm>
#include <utility>

namespace moesim::detail {
namespace {

constexpr int kMemoSlots = 16381;  // trades memory for speed; a prime, as sizes are often round

}  // namespace

RoutedStep::RoutedStep(const StageSite& site, const StepGraph& graph, ExpertStages stages,
                       Histogram* mean_experts, Warnings& warnings)
    : StepModel(std::move(stages)),
      evaluator_(site, graph, kMemoSlots, warnings),
      mean_experts_(mean_experts),
      rng_(Seed(site.scenario->seed).stream("cached routes", site.first)) {}

StepOutcome RoutedStep::run(const StepPlan& plan, std::vector<LayerDetail>* detail) {
  plan_ = &plan;
  detail_ = detail;
  if (loads_.size() != plan.ranks.size()) loads_.resize(plan.ranks.size());
  RankLoad* load = loads_.data();
  for (const RankStep* rank : plan.ranks) {
    evaluator_.context_operators().measure(*rank, *load);
    load->cached_routes = plan.cached_routes;
    if (plan.cached_routes > 0) load->rounding = rng_.uniform();
    most_decoders_ = std::max(most_decoders_, rank->decoders);
    most_prompt_tokens_ = std::max(most_prompt_tokens_, rank->prompt_tokens);
    most_rank_tokens_ = std::max(most_rank_tokens_, rank->tokens());
    ++load;
  }
  StepOutcome outcome = evaluator_(loads_, *this);
  if (mean_experts_ != nullptr) {
    mean_experts_->add(outcome.experts_served / outcome.tokens, outcome.tokens);
  }
  return outcome;
}

ExpertOutcome RoutedStep::route(int stack, const StepShape& shape) {
  return route_microbatches(*stages()[stack], *plan_, shape.microbatches, shape.prompts, detail_);
}

void RoutedStep::check_sizes(Warnings& warnings) const {
  evaluator_.context_operators().check_sizes(most_decoders_, most_prompt_tokens_, warnings);
  evaluator_.token_operators().check_tokens(most_rank_tokens_, warnings);
  for (const auto& stage : stages()) stage->timer().check_tokens(most_rank_tokens_, warnings);
}

std::shared_ptr<StepModel> make_step_model(const StageSite& site,
                                           const std::deque<ExpertStack>& stacks, Network& network,
                                           Histogram& experts_per_token, Warnings& warnings) {
  const StepGraph graph = step_graph(*site.scenario, *site.model, *site.pool);
  Histogram* const by_token = graph.counts_experts_by_token ? &experts_per_token : nullptr;
  ExpertStages stages;
  for (const ExpertStack& stack : stacks) {
    StageSite own = site;
    own.scenario = &stack.scenario;
    own.model = &stack.model;
    stages.push_back(std::make_unique<ExpertStage>(own, stack.router, stack.expected, network,
                                                   by_token, warnings));
  }
  return std::make_shared<RoutedStep>(site, graph, std::move(stages),
                                      by_token == nullptr ? &experts_per_token : nullptr, warnings);
}

}  // namespace moesim::detail
