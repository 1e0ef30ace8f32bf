#include "sim/execution/replica.hpp"

#include <algorithm>
#include <cmath>

#include "models/attention/kind.hpp"
#include "sim/execution/step_evaluator.hpp"
#include "sim/scenario/engine_features.hpp"

namespace moesim {
namespace {

SchedulerSettings scheduler_settings(const World& world, const detail::PoolSetup& setup,
                                     const MemoryPlan& memory, Role role) {
  const Deployment& deployment = setup.deployment;
  const Pool& pool = setup.pool;
  const int requests = memory.seats_for(pool.max_batch_requests);
  const Controls& controls = world.scenario.controls;
  return {.role = role,
          .batching = deployment.batching,
          .chunked_prefill = deployment.chunked_prefill,
          .max_tokens = pool.max_batch_tokens,
          .max_requests = ceil_div(requests, pool.pp),
          .stream_interval = deployment.stream_interval,
          .priority_tiers = controls.priority_tiers || controls.spare_capacity_fill,
          .low_tier_only_fills =
              controls.spare_capacity_fill && role != Role::kDecode && role != Role::kDecodeAlone,
          .draft_tokens = deployment.draft_tokens(),
          .acceptance_rate = deployment.speculative ? deployment.speculative->acceptance_rate : 0,
          .domains = static_cast<int>(world.scenario.workload.domain_names().size()),
          .masks = detail::windowed_masks(world.model),
          .own_batching = world.policies.batching,
          .decodes_exceed_budget = setup.budget_is_prompt_chunk() && !world.policies.batching,
          .reply_reserve = deployment.batching != setup.release.batching
                               ? 1
                               : setup.release.reply_reserve *
                                     (pool.dp > 1 ? setup.release.dp_reply_reserve : 1),
          .max_context = deployment.max_context_tokens.value_or(0)};
}

// The links that a stage's collectives cross, beyond NVLink if they go that far.
std::vector<LinkId> links_of_collectives(const Topology& topology, const Pool& pool, GpuId first) {
  std::vector<LinkId> links;
  if (pool.stage_gpus() == 1) return links;
  const Tier tier = nearer(topology.tier(first, first + pool.stage_gpus() - 1), Tier::kLeaf);
  for (GpuId gpu = first; gpu < first + pool.replica_gpus(); ++gpu) {
    for (const LinkId link : topology.descent(tier, gpu))
      links.insert(links.end(), {link, opposite(link)});
  }
  return links;
}

// Whether steps of one shape differ only in a little time, and change nothing for later ones.
bool steps_are_independent(const Scenario& scenario) {
  const Controls& controls = scenario.controls;
  const RoutingSettings& routing = scenario.routing;
  return scenario.fidelity == Fidelity::kFast && !scenario.capacity &&
         !scenario.placement.residency && !scenario.placement.rebalance && !controls.route_cache &&
         !controls.pinning && !controls.dynamic_temperature && !routing.narrowing &&
         !routing.soft_selection && !routing.progressive_sparsity_steps &&
         std::ranges::none_of(scenario.faults.events, &Fault::strikes_expert);
}

}  // namespace

Replica::Replica(World& world, const Pool& pool, Role role, int index, GpuId first_gpu,
                 std::shared_ptr<StepModel> model, SchedulerListener& listener)
    : world_(&world),
      pool_(&pool),
      index_(index),
      first_gpu_(first_gpu),
      model_(std::move(model)),
      memory_plan_(plan_memory(world.scenario, world.model, pool)),
      microbatches_(pool.pp),
      stage_free_at_(pool.pp),
      prompt_gate_(detail::engine_release(world.scenario.deployment).prompt_wait,
                   world.scenario.deployment.prompt_wait_steps) {
  const Scenario& scenario = world.scenario;
  const Deployment& deployment = scenario.deployment;
  const detail::PoolSetup setup(scenario, pool);
  const SchedulerSettings settings = scheduler_settings(world, setup, memory_plan_, role);
  overlaps_scheduling_ = setup.overlaps_scheduling();
  admits_a_step_late_ = overlaps_scheduling_ && role != Role::kDecode &&
                        role != Role::kDecodeAlone && !scenario.controls.spare_capacity_fill;
  may_repeat_ = pool.pp == 1 && prompt_gate_.always_open() && steps_are_independent(scenario);
  for (int rank = 0; rank < pool.dp; ++rank) {
    memories_.emplace_back(memory_plan_, deployment.block_tokens, setup.caches_prefixes())
        .retain_by(world.policies.retention);
  }
  for (Microbatch& microbatch : microbatches_) {
    for (KvMemory& memory : memories_) {
      Scheduler& scheduler = schedulers_.emplace_back(
          settings, memory, listener, world.recorder.token_gaps_ms(),
          Seed(scenario.seed).stream("drafts", hash_pair(index, schedulers_.size())));
      scheduler.time_requests_by(microbatch.elapsed);
      scheduler_list_.push_back(&scheduler);
      microbatch.steps.push_back(&scheduler.step());
    }
  }
  // No other flows cross the links of collectives.
  if (detail::hands_on_kv(deployment) || scenario.placement.residency || deployment.offloads_kv()) {
    collective_links_ = links_of_collectives(world.network.topology(), pool, first_gpu);
  }
}

std::span<Scheduler* const> Replica::schedulers_of(int microbatch) const {
  return std::span(scheduler_list_)
      .subspan(static_cast<std::size_t>(microbatch) * pool_->dp, pool_->dp);
}

std::vector<GpuId> Replica::gpus_of(int rank) const {
  std::vector<GpuId> gpus;
  for (int stage = 0; stage < pool_->pp; ++stage) {
    for (int i = 0; i < pool_->tp; ++i)
      gpus.push_back(first_gpu_ + stage * pool_->stage_gpus() + rank * pool_->tp + i);
  }
  return gpus;
}

void Replica::wake() {
  stop_repeating();
  schedule_start();
}

// The step that has been planned ahead is as it would have been.
void Replica::wake_for_arrival() {
  stop_repeating(admits_a_step_late_ ? 1 : 0);
  schedule_start();
}

// Through an event, so that requests that come at the same instant share a step.
void Replica::schedule_start() {
  const auto running = [](const Microbatch& microbatch) { return microbatch.running; };
  if (waking_ || halted_ || std::all_of(microbatches_.begin(), microbatches_.end(), running))
    return;
  waking_ = true;
  world_->events.at(std::max(world_->events.now(), stage_free_at_[0]), [this] {
    waking_ = false;
    start_steps();
  });
}

void Replica::start_steps() {
  const Duration now = world_->events.now();
  if (halted_) return;
  if (stage_free_at_[0] > now) return schedule_start();
  // While a step runs the host plans the next, which so misses what comes in meanwhile.
  const bool overlaps = overlaps_scheduling_ && stage_free_at_[0] == now && use_.steps > 0;
  for (int tried = 0; tried < pool_->pp; ++tried) {
    const int microbatch = next_microbatch_;
    if (++next_microbatch_ == pool_->pp) next_microbatch_ = 0;
    if (microbatches_[microbatch].running) continue;
    if (pool_->pp > 1) take_over_prompts(microbatch);
    const bool ahead = overlaps && plan(microbatch, last_start_);
    if (!ahead && !plan(microbatch, now)) continue;
    run_step(microbatch, ahead);
    return schedule_start();
  }
}

void Replica::take_over_prompts(int microbatch) {
  for (int index = 0; index < pool_->pp; ++index) {
    const Microbatch& other = microbatches_[index];
    if (!other.running) continue;
    StepTime so_far;
    so_far.add(other.in_flight, std::min(1.0, Seconds{world_->events.now() - other.started_at} /
                                                  other.in_flight.total()));
    for (int rank = 0; rank < pool_->dp; ++rank)
      schedulers_of(microbatch)[rank]->take_over_prompts(*schedulers_of(index)[rank], so_far);
  }
}

bool Replica::plan(int microbatch, Duration horizon) {
  int tokens = 0;
  const Duration admitted = prompt_gate_.admits_until(schedulers_of(microbatch), horizon);
  for (Scheduler* scheduler : schedulers_of(microbatch)) {
    tokens += scheduler->plan(world_->events.now(), admitted).tokens();
  }
  if (!world_->scenario.controls.spare_capacity_fill) return tokens > 0;
  if (tokens == 0 && horizon < world_->events.now()) return false;
  fill_spare_capacity(microbatch, tokens);
  const std::vector<const RankStep*>& steps = microbatches_[microbatch].steps;
  return std::any_of(steps.begin(), steps.end(),
                     [](const RankStep* step) { return step->tokens() > 0; });
}

// The low tier gets what the experts' capacities hold beyond the step's own tokens, or the whole
// of a step that would be empty.
void Replica::fill_spare_capacity(int microbatch, int tokens) {
  const std::optional<Capacity>& capacity = world_->scenario.capacity;
  const int experts = world_->model.experts.count;
  std::int64_t spare = std::int64_t{pool_->max_batch_tokens} * pool_->dp;
  if (capacity && tokens > 0) {
    const int top_k = top_k_at(world_->scenario, use_.steps);
    const std::int64_t room =
        std::int64_t{capacity_of(*capacity, top_k, tokens, experts)} * experts;
    spare = std::clamp<std::int64_t>(room / top_k - tokens, 0, spare);
  }
  const std::vector<double>& costs =
      world_->routing_controls->domain_costs(microbatches_[microbatch].steps);
  for (Scheduler* scheduler : schedulers_of(microbatch)) {
    scheduler->fill(static_cast<int>(std::min<std::int64_t>(spare, pool_->max_batch_tokens)), costs,
                    world_->events.now());
    spare -= scheduler->step().fill_tokens;
    use_.fill_tokens += scheduler->step().fill_tokens;
  }
}

void Replica::run_step(int microbatch, bool back_to_back) {
  const Duration now = world_->events.now();
  const int alike = may_repeat_ && back_to_back == overlaps_scheduling_ ? steps_alike() : 0;
  const RoutingControls* controls = world_->routing_controls;
  detail_.clear();
  StepOutcome outcome = model_->run({microbatches_[microbatch].steps, use_.steps,
                                     controls != nullptr ? controls->cache_hit_rate() : 0, index_},
                                    watched_within(alike) ? &detail_ : nullptr);
  ++use_.steps;
  const bool delayed_once = add_delays(microbatch, outcome, back_to_back);
  use_.busy += outcome.time.total() / pool_->pp;
  const StepTime work = outcome.time;
  const Duration end = pass_through_stages(outcome);
  record_step(microbatch, outcome, 1);
  if (world_->observer.watches(now)) {
    world_->observer.stepped({pool_, first_gpu_, now, outcome.time, outcome.sent, outcome.tokens,
                              outcome.prompt_tokens, outcome.requests, detail_, work,
                              stage_free_at_});
  }

  microbatches_[microbatch].running = true;
  microbatches_[microbatch].in_flight = outcome.time;
  last_start_ = microbatches_[microbatch].started_at = now;
  const int repeats = alike > 0 && !delayed_once ? std::min(alike, steps_as_long(outcome)) : 0;
  if (repeats > 0) repeats_ = {repeats, end - now, outcome};
  schedule_finish(microbatch, end + repeats * (end - now));
}

void Replica::schedule_finish(int microbatch, Duration end) {
  world_->events.at(end, [this, microbatch, epoch = epoch_] {
    if (epoch == epoch_) finish_step(microbatch);
  });
}

void Replica::record_step(int microbatch, const StepOutcome& outcome, int times) {
  use_.sent.add(outcome.sent, 1.0 * times / pool_->pp);
  int running = 0;
  int decoding = 0;
  int waiting = 0;
  for (const Scheduler* scheduler : schedulers_of(microbatch)) {
    running += scheduler->running();
    decoding += scheduler->decoding().size();
    waiting += scheduler->waiting();
  }
  waiting += running - decoding;
  detail::add_terms(use_.terms.steps, outcome.terms, times);
  detail::add_terms(use_.terms.decoding, outcome.terms, 1.0 * decoding * times);
  if (outcome.prompt_tokens > 0) detail::add_terms(use_.terms.mixed, outcome.terms, decoding);
  if (waiting > 0) detail::add_terms(use_.terms.waiting, outcome.terms, 1.0 * waiting * times);
  world_->recorder.stepped(outcome, running, pool_->stage_gpus(), world_->events.now(), times);
}

// All that the replica's circumstances add to the step's own work. Returns whether some of that is
// for this step alone.
bool Replica::add_delays(int microbatch, StepOutcome& outcome, bool back_to_back) {
  StepTime& time = outcome.time;
  time.straggling += time.compute() * (slowdown_.compute - 1);
  time.communication *= slowdown_.links;
  if (!slow_nics_.empty()) time.communication += nic_delay(outcome);
  const Seconds contention =
      collective_links_.empty()
          ? Seconds{}
          : world_->network.contend(collective_links_, time.communication, time.total());
  time.communication += contention;
  // Each layer waits for its own KV, so the longer of the two hides all but a layer of the other.
  Seconds kv_load{};
  for (const RankStep* rank : microbatches_[microbatch].steps)
    kv_load = std::max(kv_load, rank->kv_load);
  if (kv_load > Seconds{}) {
    const auto layers = static_cast<double>(world_->model.layers.size());
    time.loading +=
        std::max(Seconds{}, kv_load - time.total()) + std::min(kv_load, time.total()) / layers;
  }
  if (back_to_back) {
    detail::share_with_host(detail::term::kHost, outcome.host, time.total() / pool_->pp,
                            outcome.terms);
  } else {
    outcome.terms[detail::term::kHost] = outcome.host.count();
  }
  time.overhead += outcome.unhidden_host(back_to_back, pool_->pp);
  for (const auto& stage : model_->stages()) time.loading += stage->rebalance_if_due(use_.steps);
  if (const auto& cold = world_->scenario.deployment.cold_start; cold && !warm_) {
    warm_ = true;
    const Seconds idle = cold->warm_when_idle ? world_->events.now() - started_at_ : Seconds{};
    time.loading += std::max(Seconds{}, milliseconds(cold->router_warmup_ms) - idle);
  }
  return contention + time.loading > Seconds{};
}

void Replica::look_at_nics() {
  stop_repeating();
  slow_nics_ = detail::nic_slowdowns(world_->network, first_gpu_, pool_->stage_gpus(), pool_->pp);
}

double Replica::share_of_layers(int stage) const {
  const int layers = static_cast<int>(world_->model.layers.size());
  const int held = layers * (stage + 1) / pool_->pp - layers * stage / pool_->pp;
  return 1.0 * held / layers;
}

// What slow NICs add to the collectives of that stage, or of all.
Seconds Replica::nic_delay(const StepOutcome& outcome, int stage) const {
  if (slow_nics_.empty()) return {};
  return outcome.communication.network * share_of_layers(stage) *
         (slow_nics_[stage].collectives - 1);
}

Seconds Replica::nic_delay(const StepOutcome& outcome) const {
  Seconds delay{};
  for (int stage = 0; stage < pool_->pp; ++stage) delay += nic_delay(outcome, stage);
  return delay;
}

// Returns when the step leaves the last stage.
Duration Replica::pass_through_stages(StepOutcome& outcome) {
  StepTime& time = outcome.time;
  Duration at = world_->events.now();
  if (pool_->pp == 1) return stage_free_at_[0] = later(at, time.total());
  const Seconds even_work = time.total() - nic_delay(outcome);
  const Seconds hand_on = model_->hand_on(outcome.tokens / pool_->dp) * slowdown_.links;
  for (int stage = 0; stage < pool_->pp; ++stage) {
    if (stage > 0) {
      const Seconds hop = hand_on * (slow_nics_.empty() ? 1 : slow_nics_[stage].hand_on);
      at = later(at, hop);
      time.communication += hop;
    }
    time.straggling += std::max(Duration{}, stage_free_at_[stage] - at);
    const Seconds work = even_work * share_of_layers(stage) + nic_delay(outcome, stage);
    at = stage_free_at_[stage] = later(std::max(at, stage_free_at_[stage]), work);
  }
  return at;
}

void Replica::finish_step(int microbatch) {
  if (repeats_.steps > 0) take_repeats(repeats_.steps);
  microbatches_[microbatch].elapsed.add(microbatches_[microbatch].in_flight);
  for (Scheduler* scheduler : schedulers_of(microbatch))
    scheduler->finish_step(world_->events.now());
  microbatches_[microbatch].running = false;
  start_steps();
}

void Replica::halt() {
  stop_repeating();
  halted_ = true;
  ++epoch_;
}

std::vector<Sequence*> Replica::evacuate() {
  std::vector<Sequence*> all;
  for (Scheduler& scheduler : schedulers_) {
    const std::vector<Sequence*> some = scheduler.evacuate();
    all.insert(all.end(), some.begin(), some.end());
  }
  for (Microbatch& microbatch : microbatches_) microbatch.running = false;
  std::fill(stage_free_at_.begin(), stage_free_at_.end(), Duration{});
  return all;
}

void Replica::start(Duration idle) {
  halted_ = warm_ = false;
  started_at_ = world_->events.now() - idle;
  wake();
}

}  // namespace moesim
