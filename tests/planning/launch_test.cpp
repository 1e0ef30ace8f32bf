#include "planning/launch.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "sim/scenario/engine_release.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

std::vector<Launch> launches_of(const std::vector<std::string>& settings, Warnings& warnings) {
  return launch_commands(
      resolve(parse_scenario(
          R"json({"name": "$(reboot)", "model": {"base": "deepseek-v3", "name": "$(reboot)"},
    "cluster": {"node": "hgx-h200", "nodes": 3}, "placement": {"policy": "balanced", "redundant_experts": 16},
    "deployment": {"tp": 2, "dp": 8, "max_batch_tokens": 1024, "max_batch_requests": 64, "kv_dtype": "fp8", "all_to_all": "deepep_low_latency",
                   "prefill": {"tp": 8}}, "workload": {}})json",
          settings)),
      warnings);
}

// The variables and the words that the engine gets from a shell, one after another, and then the
// file that CONFIG names.
std::string as_started(const Launch& launch, std::size_t server) {
  const ScratchFolder folder;
  for (const char* program : {"vllm", "python3", "trtllm-serve", "mpirun", "ray"}) {
    const Path stub = folder.write(
        program, "#!/bin/sh\necho $(env | grep -E '^(CUDA_V|NVSH|VLLM_|SGL)') \"$@\" .\n");
    std::filesystem::permissions(stub, std::filesystem::perms::owner_all);
  }
  const Path script = folder.write(
      "start.sh",
      fmt::format("PATH={0}:$PATH MODEL=model DRAFT_MODEL=drafter HOST0=a HOST1=b HOST2=c\n"
                  "export TMPDIR={0} {1}\n{2}\ncat \"${{CONFIG:-/dev/null}}\"\n",
                  folder.path().string(), launch.servers.at(server).variables, launch.command));
  const Path out = folder.path() / "out";
  EXPECT_EQ(std::system(fmt::format("sh -eu {} > {}", script.string(), out.string()).c_str()), 0)
      << launch.command;
  return read_file(out);
}

TEST(Launching, VllmGetsItsHostsPortsAndVariables) {
  Warnings warnings;
  const std::vector<Launch> vllm = launches_of({}, warnings);
  ASSERT_EQ(vllm.size(), 2);
  EXPECT_EQ(vllm[0].pool, "prefill");
  EXPECT_EQ(vllm[1].nodes, 2);
  EXPECT_THAT(as_started(vllm[1], 0), Not(HasSubstr("--headless")));
  EXPECT_THAT(
      as_started(vllm[1], 1),
      AllOf(HasSubstr("--tensor-parallel-size 2 "), HasSubstr("--data-parallel-size-local 4 "),
            HasSubstr("--data-parallel-address a --headless --data-parallel-start-rank 4 "),
            HasSubstr("--max-num-seqs 64 "), HasSubstr(R"("num_redundant_experts":16)"),
            HasSubstr("NVSHMEM_QP_DEPTH=2050 "), HasSubstr("SIDE_CHANNEL_HOST=b "),
            HasSubstr("kv_consumer"), Not(HasSubstr("--quantization")), Not(HasSubstr("reboot"))));
  EXPECT_THAT(vllm[1].router, AllOf(HasSubstr("--prefill http://$HOST2:8000"),
                                    HasSubstr("--decode http://$HOST0:8000")));
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST(Launching, SglangCountsOverAllRanksWithTheFlagsOfItsRelease) {
  Warnings warnings;
  EXPECT_THAT(as_started(launches_of({"deployment.engine=sglang"}, warnings)[1], 1),
              AllOf(HasSubstr("--tp-size 16 "), HasSubstr("--chunked-prefill-size 8192 "),
                    HasSubstr("--max-running-requests 512 "), HasSubstr("--attn-dp-size 8 "),
                    HasSubstr("--node-rank 1 "), HasSubstr("--disaggregation-mode decode"),
                    Not(HasSubstr("--enable-dp-attention"))));
  EXPECT_THAT(
      launches_of({"deployment.engine=sglang", "deployment.engine_version=0.5.9"}, warnings)[1]
          .command,
      HasSubstr("--enable-dp-attention"));
  EXPECT_THAT(warnings, testing::IsEmpty());
  launches_of({"capacity.factor=2"}, warnings);
  EXPECT_THAT(warnings, Contains(HasSubstr("leave out capacity")));
}

TEST(Launching, TrtllmGetsItsConfigFile) {
  Warnings warnings;
  const Launch launch =
      launches_of({"deployment.engine=trtllm", "deployment.tp=1", "deployment.dp=16",
                   "model.mtp_layers=0", "deployment.speculative.tokens=2"},
                  warnings)[1];
  ASSERT_EQ(launch.servers.size(), 1);
  const std::string started = as_started(launch, 0);
  EXPECT_THAT(started, AllOf(HasSubstr("-np 16 -N 8 --host a,b "), HasSubstr("--ep_size 16 ")));
  const Json config = Json::parse(started.substr(started.find('\n')));
  EXPECT_EQ(config["enable_attention_dp"], true);
  EXPECT_EQ(config["cuda_graph_config"]["max_batch_size"], 64);
  EXPECT_EQ(config["speculative_config"]["speculative_model_dir"], "drafter");
}

TEST(Launching, ServersOnOneHostHaveTheirOwnGpusAndPorts) {
  Warnings warnings;
  const Launch launch = launch_commands(resolve(parse_scenario(R"({"model": "llama-4-scout",
      "cluster": {"node": "gb200-nvl72"}, "deployment": {"tp": 2, "replicas": 3}, "workload": {}})")),
                                        warnings)[0];
  EXPECT_THAT(as_started(launch, 1), AllOf(HasSubstr("DEVICES=2,3 "), HasSubstr("--port 10000 ")));
  EXPECT_EQ(launch.servers.at(2).host, 1);  // a host of that rack has 4 GPUs
  EXPECT_THAT(launch.router, HasSubstr("http://$HOST1:8000"));
  // The model declares 10,485,760 tokens, for which vLLM would not find the memory.
  EXPECT_THAT(launch.command, testing::ContainsRegex("--max-model-len [0-9]{7} "));
}

TEST(Launching, EveryReleaseWritesCommandsThatAShellRuns) {
  for (const auto& engine : kEngines) {
    for (const detail::EngineRelease& release : detail::engine_releases(engine.value)) {
      Warnings warnings;
      const std::vector<Launch> launches = launches_of(
          {fmt::format("deployment.engine={}", engine.name),
           "deployment.engine_version=" + release.version, "deployment.speculative.tokens=1",
           "deployment.graph_max_tokens=48", "deployment.prompt_wait_steps=3",
           "deployment.stream_interval=2", "deployment.block_tokens=128", "deployment.prefill.pp=2",
           "cluster.nodes=4", "deployment.prefill.tp=4"},
          warnings);
      for (const Launch& launch : launches)
        EXPECT_THAT(as_started(launch, 0), HasSubstr(" model ")) << release.name();
    }
  }
}

}  // namespace
}  // namespace moesim
