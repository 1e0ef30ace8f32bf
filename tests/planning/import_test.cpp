#include "planning/import/import.hpp"

#include <fmt/format.h>

#include "core/random.hpp"
#include "models/hub_names.hpp"
#include "planning/import/flag_meanings.hpp"
#include "planning/import/shell_script.hpp"
#include "planning/launch.hpp"
#include "sim/scenario/engine_release.hpp"
#include "sim/scenario/launch_check.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Import : public testing::Test {
 protected:
  Imported of(std::string_view name, std::string_view text,
              const std::vector<std::string>& settings = {}) {
    return import_scenario({folder_.write(name, text)}, settings);
  }

  ScratchFolder folder_;
};

TEST(ShellScripts, WordsAreThoseThatAShellWouldPass) {
  const detail::ShellScript script = detail::read_shell_script(R"sh(
A="x y"; N=${UNSET:-3}
LIST=(one "two three"  # a comment
  four)
run $A "$A" 'a $A' b\ c $((N * (2 + 2) / 5)) "${LIST[@]}" \
  ${A:+set} $UNSET > out.txt 2>&1 &
)sh");
  EXPECT_THAT(script.commands.back().words,
              ElementsAre("run", "x", "y", "x y", "a $A", "b c", "2", "one", "two three", "four",
                          "set", "$UNSET"));
  EXPECT_EQ(script.commands.back().line, 5);
}

TEST(HubNames, FindTheShapeAndTheFormatButNoLookAlike) {
  const auto found = [](std::string_view name) {
    const std::optional<detail::HubModel> model = detail::find_hub_model(name);
    return model ? fmt::format("{} {}", model->name,
                               model->dtype ? name_of(kDtypes, *model->dtype) : "")
                 : "none";
  };
  EXPECT_EQ(found("Qwen/Qwen3-235B-A22B-Instruct-2507-FP8"), "qwen3-235b-a22b fp8");
  EXPECT_EQ(found("nvidia/DeepSeek-R1-0528-FP4-V2"), "deepseek-r1 nvfp4");
  EXPECT_EQ(found("deepseek-ai/DeepSeek-V3.2-Exp"), "deepseek-v3.2 ");
  EXPECT_EQ(found("meta-llama/Llama-4-Scout-17B-16E-Instruct"), "llama-4-scout ");
  EXPECT_EQ(found("/hub/models--openai--gpt-oss-120b/snapshots/ab12"), "gpt-oss-120b ");
  EXPECT_EQ(found("deepseek-ai/DeepSeek-R1-Distill-Llama-70B"), "none");
  EXPECT_EQ(found("deepseek-ai/DeepSeek-R1-0528-Qwen3-8B"), "none");
  EXPECT_EQ(found("zai-org/GLM-4.5-Air"), "none");
}

TEST_F(Import, AScriptAsPeopleKeepIt) {
  const Imported imported =
      of("serve.sh",
         "\xEF\xBB\xBF#!/bin/bash\r\n#SBATCH "
         "--gres=gpu:h200:8\r\nMODEL=\"${1:-Qwen/Qwen3-235B-A22B-FP8}\"\r\nTP=4\r\n"
         "docker run --gpus all -p 8000:8000 vllm/vllm-openai:v0.11.0 --model \"$MODEL\" \\ \r\n"
         "  -tp $TP -dp=2 --enable-expert-parallel --max_model_len 32K --max-num-seqs $((TP * 32)) "
         "\\\r\n"
         "  --kv-cache-dtype fp8_e4m3 --no-enable-prefix-caching --disable-log-requests "
         "--enable-lora $EXTRA\r\n");
  const Deployment& deployment = imported.scenario.deployment;
  const Pool& pool = deployment.pool;
  EXPECT_EQ(imported.scenario.model.name, "qwen3-235b-a22b");
  EXPECT_EQ(imported.scenario.cluster.node.name, "hgx-h200");
  EXPECT_EQ(deployment.engine_version, "0.11.0");
  EXPECT_EQ(std::tuple(pool.tp, pool.dp, pool.ep, pool.max_batch_requests),
            std::tuple(4, 2, 8, 128));
  EXPECT_EQ(std::pair(deployment.weight_dtype, deployment.kv_dtype),
            std::pair(std::optional(Dtype::kFp8), std::optional(Dtype::kFp8)));
  EXPECT_EQ(deployment.max_context_tokens, 32768);
  EXPECT_FALSE(deployment.prefix_cache);
  EXPECT_THAT(imported.unsimulated, ElementsAre("enable-lora"));
  EXPECT_GT(simulate(parse_scenario(imported.text, {"workload.requests=4"})).requests.completed, 0);
}

TEST_F(Import, AManifestGivesReplicasAndSglangsDpGivesMore) {
  const Imported imported = of("deployment.yaml", R"(
spec:
  replicas: 3
  containers:
  - image: lmsysorg/sglang:v0.5.9
    command: [bash, -c]
    args: ["python3 -m sglang.launch_server --model-path openai/gpt-oss-120b --tp $TP --dp 2 --mem-frac 0.8"]
    env: [{name: TP, value: "2"}])");
  const Pool& pool = imported.scenario.deployment.pool;
  EXPECT_EQ(std::tuple(pool.replicas, pool.tp, pool.dp, imported.scenario.cluster.nodes),
            std::tuple(6, 2, 1, 2));
  EXPECT_EQ(pool.memory_fraction, 0.8);
}

TEST_F(Import, AConfigLiesUnderVllmsFlagsAndOverTensorRtLlms) {
  folder_.write("vllm.yaml",
                "model: Qwen/Qwen3-30B-A3B\ntensor-parallel-size: 4\nmax_num_seqs: 64\n");
  const Pool vllm = of("a.sh", "vllm serve --config /etc/vllm.yaml -tp 2").scenario.deployment.pool;
  EXPECT_EQ(std::pair(vllm.tp, vllm.max_batch_requests), std::pair(2, 64));
  const Pool trtllm = of("b.sh",
                         "cat > x.yml <<EOF\nmax_batch_size: 32\nenable_attention_dp: true\nEOF\n"
                         "trtllm-serve Qwen/Qwen3-30B-A3B --tp_size 4 --ep_size 4 --max_batch_size "
                         "8 --extra_llm_api_options x.yml")
                          .scenario.deployment.pool;
  EXPECT_EQ(std::tuple(trtllm.tp, trtllm.dp, trtllm.max_batch_requests), std::tuple(1, 4, 32));
  EXPECT_THAT(of("c.sh", "vllm serve Qwen/Qwen3-30B-A3B --config lost.yaml").warnings,
              Contains(HasSubstr("lost.yaml, which was not found")));
}

TEST_F(Import, ALogsCapacityIsTakenWhetherAboveOrBelowTheEstimate) {
  for (const auto& [printed, tokens] : {std::pair{"1,100,000", 1'100'000}, {"900,000", 900'000}}) {
    const Imported imported =
        of("server.log",
           fmt::format("INFO [api_server.py:1] vLLM API server version 0.19.0\n"
                       "INFO [utils.py:2] non-default args: {{'model': 'Qwen/Qwen3-30B-A3B', "
                       "'tensor_parallel_size': 2, 'served_model_name': ['a', 'b']}}\n"
                       "\x1b[1;36m(EngineCore pid=1)\x1b[0m INFO [kv_cache_utils.py:3] GPU KV "
                       "cache size: {} tokens\n",
                       printed),
           {"cluster.node=hgx-h100"});
    EXPECT_EQ(imported.scenario.deployment.engine_version, "0.19.0");
    const Result result = simulate(parse_scenario(imported.text, {"workload.requests=2"}));
    EXPECT_EQ(result.memory.kv_capacity_tokens, tokens);
    EXPECT_LE(result.memory.peak_gb_per_gpu, imported.scenario.cluster.node.gpu.memory_gb);
  }
}

TEST_F(Import, SglangsLogHasEverySettingAndARanksChunk) {
  const Imported imported =
      of("server.log",
         "[10:00] server_args=ServerArgs(model_path='/models/DeepSeek-V3.1', context_length=None, "
         "chunked_prefill_size=1024, "
         "max_prefill_tokens=16384, tp_size=8, dp_size=8, ep_size=1, cuda_graph_bs=[1, 2, 96], "
         "enable_dp_attention=True, "
         "disable_radix_cache=False, enable_torch_compile=True, enable_lora=False, "
         "schedule_policy='fcfs')\n"
         "[10:03 DP0 TP0] max_total_num_tokens=301234, chunked_prefill_size=1024\n");
  const Pool& pool = imported.scenario.deployment.pool;
  EXPECT_EQ(std::tuple(pool.dp, pool.ep, pool.max_batch_tokens), std::tuple(8, 1, 1024));
  EXPECT_EQ(pool.graph_max_tokens, 96);
  EXPECT_TRUE(imported.scenario.deployment.prefix_cache);
  EXPECT_THAT(imported.unsimulated, ElementsAre("enable-torch-compile"));
}

TEST_F(Import, AnExchangeThatTheLayoutCannotUseIsListed) {
  const auto unsimulated = [&](std::string_view flags) {
    return of("serve.sh", fmt::format("vllm serve Qwen/Qwen3-30B-A3B {}", flags)).unsimulated;
  };
  const auto listed = ElementsAre("all2all-backend=deepep_low_latency");
  const std::string deepep = " --all2all-backend deepep_low_latency";
  EXPECT_THAT(unsimulated("-tp 4 --enable-expert-parallel" + deepep), listed);  // dp is 1
  EXPECT_THAT(unsimulated("-dp 4" + deepep), listed);                           // ep is 1
  EXPECT_THAT(unsimulated("-dp 4 --enable-expert-parallel" + deepep), IsEmpty());
  EXPECT_THAT(unsimulated("-tp 4 --all2all-backend allgather_reducescatter"), IsEmpty());
  EXPECT_THAT(of("server.log",
                 "server_args=ServerArgs(model_path='Qwen/Qwen3-30B-A3B', tp_size=1, "
                 "moe_a2a_backend='deepep', deepep_mode='auto')\n")
                  .unsimulated,
              ElementsAre("moe-a2a-backend=deepep"));
}

TEST_F(Import, SglangsBudgetIsTheLesserOfARanksChunkAndTheCapOnPrefillTokens) {
  const auto sglang = [&](std::string_view flags) {
    return of(
        "serve.sh",
        fmt::format("python3 -m sglang.launch_server --model Qwen/Qwen3-30B-A3B --tp 4 {}", flags));
  };
  const auto budget = [&](std::string_view flags) {
    return sglang(flags).scenario.deployment.pool.max_batch_tokens;
  };
  EXPECT_EQ(budget("--chunked-prefill-size 4096"), 4096);
  EXPECT_EQ(budget("--chunked-prefill-size 65536"), 16384);
  EXPECT_EQ(budget("--chunked-prefill-size -1"), 16384);
  EXPECT_EQ(budget("--chunked-prefill-size 65536 --max-prefill-tokens 32768"), 32768);
  // The ranks share the chunk, but each has the whole cap.
  EXPECT_EQ(budget("--chunked-prefill-size 32768 --dp 4 --enable-dp-attention"), 32768 / 4);
  EXPECT_EQ(budget("--chunked-prefill-size 131072 --dp 4 --enable-dp-attention"), 16384);
  // No default chunk is above the default cap.
  EXPECT_EQ(budget("--max-prefill-tokens 32768"), budget(""));
  EXPECT_THAT(sglang("--max-prefill-tokens 32768").unsimulated, IsEmpty());
  EXPECT_THAT(sglang("--max-prefill-tokens 2048").unsimulated,
              ElementsAre("max-prefill-tokens=2048"));
}

TEST_F(Import, ALogOverridesItsCommandInEitherOrder) {
  const Path script = folder_.write("serve.sh",
                                    "python3 -m sglang.launch_server --model Qwen/Qwen3-30B-A3B "
                                    "--tp 2 --max-running-requests 48");
  const Path log = folder_.write(
      "server.log", "server_args=ServerArgs(model_path='Qwen/Qwen3-30B-A3B', tp_size=4)\n");
  for (const std::vector<Path>& files : {std::vector{script, log}, std::vector{log, script}}) {
    const Pool pool = import_scenario(files, {}).scenario.deployment.pool;
    EXPECT_EQ(std::tuple(pool.replicas, pool.tp, pool.max_batch_requests), std::tuple(1, 4, 48));
  }
}

TEST(ImportedFlags, AnOldSwitchThatIsOffIsReadButDoesNotDateTheRelease) {
  const auto meanings = [](const char* value) {
    return detail::meanings_of({{"enable-deepep-moe", value}}, Engine::kSglang);
  };
  EXPECT_TRUE(meanings("false").unread.empty());
  EXPECT_EQ(meanings("false").last_release, "");
  EXPECT_EQ(meanings("true").last_release, "0.4.10");  // 0.5.1 has --moe-a2a-backend instead
}

TEST_F(Import, WhatIsMissingIsNamedWithItsFix) {
  const auto error = [&](std::string_view name, std::string_view text) {
    return input_error([&] { of(name, text); });
  };
  EXPECT_THAT(error("a.sh", "\nvllm serve Qwen/Qwen3-30B-A3B -tp $GPUS"),
              HasSubstr("a.sh: line 2: --tensor-parallel-size is \"$GPUS\", which is no number; "
                        "set that variable"));
  EXPECT_THAT(error("b.sh", "vllm serve acme/secret-7b"), HasSubstr("--set model=NAME"));
  EXPECT_THAT(error("c.sh", "echo vllm serve x"), HasSubstr("has no command"));
  EXPECT_THAT(error("e.yaml", "colour: red"), HasSubstr("no setting of one that moesim knows"));
  EXPECT_THAT(error("d.yaml", "a: [1,\n"), HasSubstr("d.yaml: line"));
}

// Headed as `moesim launch` heads them.
std::string commands_of(const Scenario& resolved, Warnings& warnings) {
  std::string text;
  for (const Launch& launch : launch_commands(resolved, warnings))
    text += fmt::format("# Start {} {} replicas.\n{}\n{}\n", launch.replicas, launch.pool,
                        launch.command, launch.router);
  return text;
}

std::vector<std::string> random_deployment(Rng& rng) {
  std::vector<std::string> settings;
  const auto pick = [&](auto values) { return values.begin()[rng.below(values.size())]; };
  const auto maybe = [&](const std::string& key, std::initializer_list<const char*> values) {
    if (rng.chance(0.25)) settings.push_back(fmt::format("{}={}", key, pick(values)));
  };
  const Choice<Engine> engine = kEngines[rng.below(kEngines.size())];
  settings = {
      fmt::format("model={}", pick(std::array{"qwen3-30b-a3b", "deepseek-v3", "gpt-oss-120b"})),
      fmt::format("cluster.node={}", engine.value == Engine::kAtom
                                         ? "mi355x"
                                         : pick(std::array{"hgx-h200", "hgx-b200"})),
      fmt::format("deployment.engine={}", engine.name),
      "deployment.engine_version=" + pick(detail::engine_releases(engine.value)).version};
  for (const std::string pool : {"deployment.", "deployment.prefill."}) {
    if (pool != "deployment." && rng.chance(0.7)) break;
    const auto [tp, dp] = pick(
        std::to_array<std::pair<int, int>>({{4, 1}, {8, 1}, {1, 8}, {2, 4}, {1, 16}, {16, 1}}));
    for (const auto& [key, value] : {std::pair{"tp", tp},
                                     {"dp", dp},
                                     {"ep", pick(std::array{1, tp * dp, tp * dp})},
                                     {"replicas", pick(std::array{1, 1, 3})}})
      settings.push_back(fmt::format("{}{}={}", pool, key, value));
    maybe(pool + "max_batch_tokens", {"256", "4096"});
    maybe(pool + "max_batch_requests", {"16", "96"});
    maybe(pool + "memory_fraction", {"0.8", "0.93"});
    maybe(pool + "graph_max_tokens", {"0", "64"});
    maybe(pool + "max_kv_tokens", {"200000"});
    if (dp > 1)
      maybe(pool + "all_to_all", {"deepep", "deepep_normal", "deepep_low_latency",
                                  "nvlink_one_sided", "allgather_reducescatter"});
    if (rng.chance(0.3)) maybe(pool + "pp", {"2"});
    if (rng.chance(0.3)) maybe(pool + "dual_batch_overlap", {"true"});
  }
  for (const char* flag : {"prefix_cache", "chunked_prefill", "overlap_scheduling"})
    maybe(fmt::format("deployment.{}", flag), {"true", "false"});
  maybe("deployment.kv_dtype", {"fp8"});
  maybe("deployment.block_tokens", {"128"});
  maybe("deployment.max_context_tokens", {"4000"});
  maybe("deployment.stream_interval", {"10"});
  maybe("deployment.speculative.tokens", {"1", "3"});
  if (rng.chance(0.4)) maybe("placement", {R"({"policy": "balanced", "redundant_experts": 16})"});
  return settings;
}

auto essentials_of(const Scenario& scenario) {
  const Deployment& all = scenario.deployment;
  std::vector<int> values{all.draft_tokens(),
                          all.stream_interval,
                          all.block_tokens,
                          all.prefix_cache,
                          all.chunked_prefill,
                          all.kv_dtype == Dtype::kFp8,
                          scenario.placement.redundant_experts};
  for (const auto& each : detail::pools_of(all)) {
    const Pool& pool = *each.pool;
    values.insert(values.end(), {pool.replicas, pool.tp, pool.dp, pool.ep, pool.pp,
                                 pool.max_batch_tokens, static_cast<int>(pool.all_to_all),
                                 pool.dual_batch_overlap, pool.max_kv_tokens.value_or(0),
                                 static_cast<int>(1000 * pool.memory_fraction.value_or(0))});
  }
  return values;
}

TEST_F(Import, ReadsHostMemoryContextParallelismAndAQueueLimit) {
  const std::vector<std::string> node{"cluster.node=hgx-h200"};
  const Deployment vllm = of("v.sh",
                             "vllm serve Qwen/Qwen3-235B-A22B-FP8 -tp 8 -dcp 2 "
                             "--kv-offloading-backend native --kv-offloading-size 1000",
                             node)
                              .scenario.deployment;
  EXPECT_EQ(vllm.pool.cp, 2);
  EXPECT_EQ(vllm.kv_offload.value_or(KvOffload{}).host_gb,
            1074);  // 1,000 GiB for the node's one rank

  const std::string server =
      "python3 -m sglang.launch_server --model-path Qwen/Qwen3-30B-A3B --tp-size 2 "
      "--enable-hierarchical-cache ";
  const Deployment sglang =
      of("s.sh",
         server + "--hicache-size 100 --hicache-write-policy write_back --max-queued-requests 50",
         node)
          .scenario.deployment;
  const KvOffload offload = sglang.kv_offload.value_or(KvOffload{});
  EXPECT_EQ(offload.host_gb, 800);  // for each of eight GPUs
  EXPECT_EQ(offload.writes, KvWrites::kBack);
  EXPECT_EQ(sglang.max_queued_requests, 50);
  EXPECT_THAT(of("r.sh", server, node).unsimulated, Contains(HasSubstr("hierarchical-cache")));
}

// Of deployments that would start, and whose every setting has a flag.
TEST_F(Import, LaunchCommandsGiveTheirDeploymentBack) {
  Rng rng(7);
  int tried = 0;
  for (int draw = 0; draw < 800; ++draw) {
    const std::vector<std::string> settings = random_deployment(rng);
    std::optional<Scenario> written;
    try {
      written = resolve(parse_scenario(
          R"({"cluster": {"nodes": 64}, "workload": {"input_tokens": 8, "output_tokens": 8}})",
          settings));
    } catch (const InputError&) {
      continue;
    }
    Warnings left_out;
    const std::string commands = commands_of(*written, left_out);
    if (!left_out.empty() || !check_launch(*written).possible) continue;
    ++tried;
    SCOPED_TRACE(fmt::format("{}\n{}", fmt::join(settings, " "), commands));
    const Scenario read =
        of("launch.sh", commands, {settings[0], settings[1], settings[3]}).scenario;
    EXPECT_EQ(essentials_of(read), essentials_of(*written));
    EXPECT_EQ(commands_of(read, left_out), commands);
  }
  EXPECT_GT(tried, 100);
}

}  // namespace
}  // namespace moesim
