#include "sim/execution/routed_step.hpp"

#include <algorithm>
#include <utility>

#include "sim/execution/even_step.hpp"

namespace moesim::detail {
namespace {

constexpr int kMemoSlots = 16381;  // trades memory for speed; a prime, as sizes are often round

std::vector<const LayerTimer*> timers_of(const ExpertStages& stages) {
  std::vector<const LayerTimer*> timers;
  for (const auto& stage : stages) timers.push_back(&stage->timer());
  return timers;
}

}  // namespace

RoutedStep::RoutedStep(const StageSite& site, const StepGraph& graph, ExpertStages stages,
                       Histogram* mean_experts, Warnings& warnings)
    : StepModel(std::move(stages)),
      site_(site),
      evaluator_(site, graph, timers_of(this->stages()), kMemoSlots, warnings),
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
  if ((steps_++ & (example_stride_ - 1)) == 0) keep_example();
  StepOutcome outcome = evaluator_(loads_, *this);
  if (mean_experts_ != nullptr) {
    mean_experts_->add(outcome.experts_served / outcome.tokens, outcome.tokens);
  }
  return outcome;
}

void RoutedStep::keep_example() {
  constexpr std::size_t kMostExamples = 64;
  if (examples_.size() == kMostExamples) {
    for (std::size_t i = 1; i < kMostExamples / 2; ++i) examples_[i].swap(examples_[2 * i]);
    examples_.resize(kMostExamples / 2);
    example_stride_ *= 2;
  }
  examples_.push_back(loads_);
}

double RoutedStep::corrections_factor() const {
  const auto time_of_examples = [&](bool corrected) {
    Profile profile = *site_.profile;
    profile.engine_costs.kernel_corrections &= corrected;
    StageSite site = site_;
    site.profile = &profile;
    Warnings repeated;
    const EvenStep step(site, 1, repeated);
    Seconds time{};
    for (const std::vector<RankLoad>& ranks : examples_) time += step(ranks).time.total();
    return time;
  };
  return examples_.empty() ? 1 : time_of_examples(true) / time_of_examples(false);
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
