// sim/, as a user of moesim 0.1.0 calls it: whole, and part by part.
#include <gtest/gtest.h>

#include "headers.hpp"

namespace user {

using namespace moesim;

Scenario served_mixtral(const std::vector<std::string>& settings = {}) {
  return parse_scenario(R"({"model": "mixtral-8x7b", "cluster": {"node": "hgx-h100"},
    "deployment": {"tp": 2, "ep": 2, "replicas": 2},
    "workload": {"rate_per_s": 20, "requests": 12, "input_tokens": 100, "output_tokens": 8}})",
                        settings);
}

// What simulate() builds for a run.
struct RunParts {
  explicit RunParts(const Scenario& given) : scenario(resolve(given)) {}

  Scenario scenario;
  Model model = served_model(scenario);
  Siting siting = site_replicas(scenario);
  Topology topology{siting.parts};
  Warnings warnings;
  std::deque<ExpertStack> stacks = expert_stacks(scenario, warnings);
  RoutingControls controls{scenario, stacks.front().router};
  EventQueue events;
  Network network{topology, events};
  Recorder recorder{scenario, model};
  Observer observer;
  World world{scenario, model, stacks, events, network, recorder, observer, warnings, &controls};
  const Pool& pool = scenario.deployment.pool;
  StageSite site{&scenario, &model, &pool, &profile_of(pool), &topology};

  ExpertStages stages() {
    const ExpertStack& stack = stacks.front();
    ExpertStages made;
    made.push_back(std::make_unique<ExpertStage>(site, stack.router, stack.expected, network,
                                                 nullptr, warnings));
    return made;
  }
};

// One attention rank, with memory for 1,024 tokens and steps of 64.
struct Rank final : SchedulerListener {
  void completed(Sequence& sequence) override { finished.push_back(sequence.request.id); }
  void prefilled(Sequence& /*sequence*/) override { ADD_FAILURE() << "it has no prefill pool"; }
  void wants_kv(Sequence& /*sequence*/, Scheduler& /*receiver*/) override {
    ADD_FAILURE() << "it has no prefill pool";
  }

  std::vector<std::int64_t> finished;
  Histogram gaps_ms;
  KvMemory memory{MemoryPlan{.kv = Bytes{1024}, .footprint = {.per_token = Bytes{1}}}, 16, true};
  Scheduler scheduler{{.role = Role::kWhole,
                       .batching = Batching::kDecodeFirst,
                       .max_tokens = 64,
                       .max_requests = 4,
                       .reach = Reach::kFull},
                      memory,
                      *this,
                      gaps_ms,
                      Rng{1}};
};

Sequence sequence_of(int input_tokens, int output_tokens) {
  return {.request = {.input_tokens = input_tokens, .output_tokens = output_tokens}};
}

TEST(ReleasedSimulator, RunsWithAnObserver) {
  struct Counter final : Observer {
    void ended(const Sequence& sequence, Ending ending, Duration /*now*/) override {
      const Seat seat = sequence.seat;
      if (ending == Ending::kCompleted) ++by_replica.at(seat.replica);
    }
    std::vector<int> by_replica{0, 0};
  } counter;
  Scenario scenario = served_mixtral();
  scenario.deployment.load_balancer = Balancer::kRoundRobin;
  const Result result = simulate(scenario, counter);
  EXPECT_EQ(counter.by_replica, (std::vector{6, 6}));
  EXPECT_EQ(result.tokens.input, 1200);
  EXPECT_EQ(simulate_without_health(scenario).latency_ms.e2e.mean, result.latency_ms.e2e.mean);
  EXPECT_FALSE(check_slo({{{"ttft_p95_ms", result.latency_ms.ttft.p95 / 2}}}, result).met);
}

TEST(ReleasedSimulator, TakesAPrefillPoolAsAMember) {
  Scenario scenario = served_mixtral();
  Pool prefill;
  prefill.tp = 2;
  prefill.replicas = 1;
  scenario.deployment.prefill = prefill;
  const Result result = simulate(scenario);
  EXPECT_EQ(result.replicas.size(), 3);
  EXPECT_EQ(result.scenario.deployment.prefill.value_or(Pool{}).gpus(), 2);
  EXPECT_EQ(site_replicas(result.scenario).prefill, std::vector<GpuId>{4});
}

TEST(ReleasedSimulator, ChecksAScenario) {
  Scenario scenario = resolve(served_mixtral());
  EXPECT_NO_THROW(check_against_layout(scenario));
  EXPECT_TRUE(plan_memory(scenario, served_model(scenario), scenario.deployment.pool).holds(1000));
  scenario.deployment.pool.replicas = 5;  // 10 GPUs, of the node's 8
  EXPECT_THROW(check_against_layout(scenario), InputError);
  scenario.controls.spare_capacity_fill = true;  // without a capacity
  EXPECT_THROW(check_against_model(scenario), InputError);
}

TEST(ReleasedSimulator, ARunPutTogetherFromItsPartsIsTheSame) {
  RunParts run(served_mixtral());
  const auto source = open_workload(run.scenario.workload, Seed(run.scenario.seed));
  Dispatcher dispatcher(run.world, run.siting, *source);
  const FaultInjector injector(run.world, dispatcher);
  while (!dispatcher.done()) run.events.run_next();
  Result result{.scenario = run.scenario};
  run.recorder.report(result, run.pool.gpus(), run.events.now());
  report_fleet(run.world, dispatcher, run.siting, result);
  EXPECT_EQ(result.latency_ms.e2e.mean, simulate(run.scenario).latency_ms.e2e.mean);

  Fleet& fleet = dispatcher.fleet();
  fleet.list(0, false);
  const Seat seat = fleet.choose(sequence_of(10, 2), false).value_or(Seat{});
  EXPECT_EQ(seat.replica, 1);
  EXPECT_EQ(fleet.scheduler(seat).requests(), 0);
  const Replica& replica = fleet.replicas().at(1);
  EXPECT_EQ(replica.first_gpu(), 2);
  EXPECT_TRUE(replica.memories().front().empty());
  EXPECT_EQ(dispatcher.gatherer().packs(), 0);
  const RoutingLedger& ledger = fleet.models().front()->stages().front()->ledger();
  EXPECT_EQ(ledger.expert_load().size(), 32);
}

TEST(ReleasedScheduling, ChunksAPromptAndDecodes) {
  Rank rank;
  Sequence sequence = sequence_of(100, 3);
  rank.scheduler.enqueue(sequence, {});
  std::vector<int> step_tokens;
  for (Duration now{}; rank.scheduler.requests() > 0;) {
    step_tokens.push_back(rank.scheduler.plan(now, now).tokens());
    rank.scheduler.finish_step(now += std::chrono::milliseconds{10});
  }
  EXPECT_EQ(step_tokens, (std::vector{64, 36, 1, 1}));
  EXPECT_EQ(rank.finished.size(), 1);
  EXPECT_EQ(rank.memory.peak(), Bytes{7 * 16});  // 102 tokens, in whole blocks
}

TEST(ReleasedScheduling, KeepsAndFindsAPrefix) {
  const std::vector<std::uint64_t> hashes{1, 2, 3};
  PrefixCache cache;
  cache.pin(hashes, 10);
  EXPECT_EQ(cache.pinned(), 30);
  cache.unpin(hashes, 2);
  EXPECT_EQ(cache.match(hashes).blocks, 2);
  cache.shrink_idle_to(10);
  EXPECT_EQ(cache.match(hashes).blocks, 1);

  Rank cold;
  Rank warm;
  Sequence sequence = sequence_of(50, 1);
  sequence.request.block_hashes = hashes;
  sequence.request.block_tokens = 16;
  EXPECT_EQ(warm.memory.admit(sequence, 50, 0), 0);
  EXPECT_EQ(warm.memory.used_share(), 64.0 / 1024);
  warm.memory.release(sequence.request, sequence.lease, 50);
  EXPECT_EQ(warm.memory.cached_tokens(sequence), 48);
  const std::vector<Scheduler*> ranks{&cold.scheduler, &warm.scheduler};
  EXPECT_EQ(LoadBalancer(Balancer::kCacheAware, Rng{1}).choose(ranks, sequence), 1);
}

TEST(ReleasedScheduling, QueuesAndBalances) {
  Sequence low = sequence_of(10, 1);
  Sequence high = sequence_of(20, 1);
  low.request.priority = Priority::kLow;
  high.request.priority = Priority::kHigh;
  WaitingQueue queue(true);
  queue.push_back(low);
  queue.push_back(high);
  EXPECT_EQ(queue.front(), &high);
  EXPECT_EQ(queue.tokens(), 30);

  Rank busy;
  Rank idle;
  busy.scheduler.enqueue(low, {});
  const std::vector<Scheduler*> ranks{&busy.scheduler, &idle.scheduler};
  EXPECT_EQ(LoadBalancer(Balancer::kLeastLoaded, Rng{1}).choose(ranks, high), 1);

  DecodeSet decoding(16, Reach::kSliding, 8, 1);
  Sequence decoder = sequence_of(20, 5);
  decoder.computed = 20;
  decoder.generated = 1;
  decoding.join(decoder);
  EXPECT_EQ(decoding.windowed_context(), 8);
}

TEST(ReleasedScheduling, PacksShortRequests) {
  EventQueue events;
  std::size_t released = 0;
  Gatherer gatherer({.packing = Packing{}}, events,
                    [&](std::span<Sequence* const> pack) { released = pack.size(); });
  std::vector<Sequence> sequences(2, sequence_of(10, 1));
  for (Sequence& sequence : sequences) gatherer.add(sequence);
  while (!events.empty()) events.run_next();
  EXPECT_EQ(released, 2);
  EXPECT_EQ(events.now(), std::chrono::milliseconds{50});  // Packing::max_wait_ms
}

TEST(ReleasedExecution, TimesAStep) {
  RunParts run(served_mixtral());
  Sequence sequence = sequence_of(512, 1);
  const RankStep rank{.chunks = {{&sequence, 0, 512}}, .prompt_tokens = 512};
  const std::vector<const RankStep*> ranks{&rank};
  LanguageStep step(run.site, run.stages(), run.warnings);
  const StepOutcome outcome = step.run({ranks}, nullptr);
  EXPECT_EQ(outcome.tokens, 512);
  EXPECT_NEAR(outcome.experts.assignments.asked, 512 * 2 * 32, 1e-6);  // top 2, in 32 layers

  const Seconds projections = TokenTimes(run.site, run.warnings)(512).projections;
  const Seconds kernels = AttentionTimes(run.site, run.warnings)(rank);
  EXPECT_NEAR((projections + kernels) / outcome.time.attention, 1, 1e-6);
}

TEST(ReleasedExperts, PlacesAndRecords) {
  const std::vector<ExpertLoad> loads{{{4, 3, 2, 1}}};
  const Placement placement = balance_experts(loads, GpuGroups{2}, 0, Effort::kQuick);
  EXPECT_DOUBLE_EQ(gpu_imbalance(placement, loads[0], 2), 1);  // 4 + 1 and 3 + 2
  EXPECT_EQ(capacity_of({.factor = 1.5}, 2, 16, 8), 6);

  ExpertHomes copied = ExpertHomes::of_slots(3, std::vector{0, 1, 0, 2}, 2);
  copied.stop_copies(0, 1);
  EXPECT_EQ(copied.all(0).size(), 2);
  EXPECT_EQ(copied.working(0).size(), 1);

  RunParts run(served_mixtral());
  const ExpertStack& stack = run.stacks.front();
  const std::vector<ExpertHomes> homes =
      initial_homes(run.scenario, run.pool, stack.expected, run.warnings);
  const LayerState layer{.index = 0, .homes = homes.data()};
  EXPECT_EQ(layer.homes->all(7).front(), 1);  // contiguous: experts 4 to 7 are on rank 1
  RoutingLedger ledger(32, 8, 2);
  ledger.add_asked(0, std::vector{1, 1, 1, 1, 2, 2, 2, 2});
  ledger.settle(stack.router, homes);
  EXPECT_EQ(ledger.rank_load()[0], (std::vector<double>{4, 8}));
}

TEST(ReleasedNetwork, FlowsShareALink) {
  RunParts run(served_mixtral());
  const Transfer transfer{run.topology.path(0, 1), gigabytes(10)};
  const Seconds alone = run.network.wait_for(std::vector{transfer});
  Seconds both{};
  run.network.send({transfer, transfer}, [&] { both = run.events.now(); });
  while (!run.events.empty()) run.events.run_next();
  EXPECT_NEAR(both / alone, 2, 1e-3);
}

}  // namespace user
