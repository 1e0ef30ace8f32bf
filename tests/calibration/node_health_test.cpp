#include <fmt/format.h>

#include <numeric>

#include "calibration/fitting/fit.hpp"
#include "hardware/collectives.hpp"
#include "sim/evidence/evidence.hpp"
#include "sim/simulate.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

namespace term = detail::term;

class NodeFit : public testing::Test {
 protected:
  // The copy and the BF16 GEMM are those that PyTorch gave on one H100; the rest are typical.
  void write_device(double copy = 3000, double tflops = 798, std::string_view more = "") {
    folder_.write("device.csv",
                  fmt::format("name,value,unit\nformat,1,\ngpu,NVIDIA H100 80GB "
                              "HBM3,\nidle_w,90,W\nbusy_w,690,W\ncopy_gb_per_s,{},GB/s\n"
                              "host_to_device_gb_per_s,53,GB/s\npeak_bf16_tflops,{},TFLOP/"
                              "s\npeak_fp8_tflops,{},TFLOP/s\ngraph_launch_us,1.2,us\n{}",
                              copy, tflops, 1.85 * tflops, more));
  }

  // The built-in times of NCCL on a node whose NVLink has that share of its rate.
  void write_links(double share) {
    Cluster cluster{node_catalog().load<Node>("hgx-h100"), 1,
                    fabric_catalog().load<Fabric>("ib-ndr")};
    cluster.node.nvlink_gb_per_s *= share;
    const Collectives group(Topology({cluster}), default_profile(cluster.node.gpu, "vllm"),
                            {0, 1, 2, 3, 4, 5, 6, 7});
    std::string text = "gpu,backend,op,gpus,nodes,network,bytes,time_us\n";
    for (int bytes = 1 << 10; bytes <= 1 << 28; bytes *= 4)
      text += fmt::format("H100,moesim,all_gather,8,1,nvlink,{},{}\n", bytes,
                          in_us(group.all_gather(Bytes(bytes))));
    folder_.write("collectives.csv", text);
  }

  FitResult fit(const FitRequest& request = {}) {
    Warnings warnings;
    return fit_profile(read_measurements({folder_.path()}, warnings), request);
  }

  ScratchFolder folder_;
};

// Decode steps of 32 requests on eight GPUs, with memory enough for any model.
Result decode_step(std::string_view model, const std::optional<Profile>& profile) {
  Scenario scenario = parse_scenario(
      R"({"cluster": {"node": {"base": "hgx-h100", "gpu": {"base": "h100", "memory_gb": 900}}}, "routing": {"source": "uniform"},
          "deployment": {"tp": 8, "phase": "decode", "evidence": "none"},
          "workload": {"requests": 32, "input_tokens": 1000, "output_tokens": 300}})",
      {fmt::format("model={}", model)});
  scenario.deployment.pool.profile = profile;
  return simulate_without_health(scenario);
}

double share_of(const Result& result, std::initializer_list<term::Index> terms) {
  const detail::StepTerms& all = result.detail.terms[0].steps;
  double sum = 0;
  for (const term::Index each : terms) sum += all[each];
  return sum / std::reduce(all.begin(), all.end());
}

double step_seconds(const Result& result) {
  const detail::StepTerms& all = result.detail.terms[0].steps;
  return std::reduce(all.begin(), all.end()) / static_cast<double>(result.steps);
}

// The terms that stream from memory double, less what a short kernel hides behind its longest loop.
// Those that mix it with arithmetic double at most.
TEST_F(NodeFit, HalfTheRatesSlowEveryModelAsItsStepsBreakdownSays) {
  using enum term::Index;
  write_device();
  write_links(1);
  const Profile healthy = fit().profile;
  write_links(0.5);
  const Profile slow_links = fit().profile;
  write_links(1);
  write_device(1500);
  const Profile slow_memory = fit().profile;
  for (const std::string_view model : model_catalog().names()) {
    if (model_catalog().load<Model>(model).vision ||
        model_catalog().load<Model>(model).attention.heads % 8 != 0)
      continue;
    SCOPED_TRACE(model);
    const Result usual = decode_step(model, {});
    const auto added = [&](const Profile& profile) {
      return step_seconds(decode_step(model, profile)) / step_seconds(usual) - 1;
    };
    EXPECT_NEAR(added(healthy), 0, 0.03);
    const double streaming = share_of(usual, {kWeights, kExpertWeights, kCacheReads});
    const double mixed = share_of(usual, {kActivations, kDecodeAttention, kDenseCompute,
                                          kExpertCompute, kImbalance, kSharedExpert});
    const double by_memory = added(slow_memory);
    EXPECT_GT(by_memory, 0.7 * streaming);
    EXPECT_LT(by_memory, 1.2 * streaming + mixed + 0.02);
    const double transfer = share_of(usual, {kLinkTransfer});
    EXPECT_NEAR(added(slow_links), transfer, 0.3 * transfer + 0.003);
  }
}

// The best BF16 GEMM that ml-engineering lists for each.
TEST_F(NodeFit, PublishedPeaksOfHealthyGpusChangeNothing) {
  for (const auto& [gpu, tflops] : {std::pair{"H100", 794.5},
                                    {"A100", 271.2},
                                    {"B200", 1745},
                                    {"GB200", 1822},
                                    {"B300", 1769}}) {
    folder_.write(
        "device.csv",
        fmt::format("name,value,unit\ngpu,{},\npeak_bf16_tflops,{},TFLOP/s\n", gpu, tflops));
    EXPECT_EQ(fit().profile.node_scales, NodeScales{}) << gpu;
  }
}

TEST_F(NodeFit, AThrottledGpuSlowsPromptsInEveryFormat) {
  write_device(3000, 798, "sustained_bf16_tflops,370,TFLOP/s\nsustained_fp8_tflops,680,TFLOP/s\n");
  const FitResult result = fit();
  EXPECT_THAT(
      result.warnings,
      testing::Contains(testing::HasSubstr("throttled: under load it falls from 798 to 370")));
  const NodeScales scales = result.profile.node_scales.value_or(NodeScales{});
  EXPECT_NEAR(scales.bf16, 0.5, 0.03);  // a healthy one holds 0.9 x 830
  EXPECT_NEAR(scales.fp8, 0.5, 0.03);
  const FigureChange ttft = result.effect.value_or(ScenarioEffect{}).figures.at(0);
  EXPECT_GT(ttft.after, 1.1 * ttft.before);
}

TEST_F(NodeFit, OneGpuUnlikeTheRestIsNamedAndSetsThePace) {
  std::string each = "gpu1.slowdown,power brake,\n";
  for (int gpu = 0; gpu < 4; ++gpu)
    each += fmt::format("gpu{0}.copy_gb_per_s,{1},GB/s\ngpu{0}.peer_gb_per_s,{2},GB/s\n", gpu,
                        gpu == 2 ? 2010 : 3000, gpu == 3 ? 185 : 370);
  write_device(3000, 798, each);
  const NodeHealth node = fit().node.value_or(NodeHealth{});
  for (const char* fault :
       {"GPU 1 is throttled; its driver says: power brake", "GPU 2 is unlike the rest",
        "GPU 3 is unlike the rest: its peer_gb_per_s"})
    EXPECT_THAT(node.faults, testing::Contains(testing::HasSubstr(fault)));
  EXPECT_NEAR(node.scales.memory, 2010 / (0.9 * 3350), 0.001);
  EXPECT_EQ(node.scales.nvlink, 0.5);
}

TEST_F(NodeFit, OwnExpertKernelsReplaceTheEnginesOnlyOnRequest) {
  std::string text =
      "gpu,backend,scope,dtype,hidden,inter,experts,topk,tp,ep,routing,tokens,active_experts,rank_"
      "rows,tiles64,time_us\n";
  for (int tokens = 1; tokens <= 8; ++tokens)
    text += fmt::format("H100,moesim,layer,bf16,2048,768,128,8,1,1,balanced,{0},{1},{1},{1},{2}\n",
                        tokens, 8 * tokens, 300 * tokens);
  folder_.write("moe_ffn.csv", text);
  write_device();
  const auto with = [](const Profile& profile) {
    Scenario scenario = parse_scenario(
        R"({"model": "qwen3-30b-a3b", "cluster": {"node": "hgx-h100"}, "deployment": {"tp": 1},
        "workload": {"requests": 2, "input_tokens": 8, "output_tokens": 8}})");
    scenario.deployment.pool.profile = profile;
    return resolve(scenario);
  };
  const Scenario kept = with(fit().profile);
  const Scenario replaced = with(fit({.own_kernels = true}).profile);
  const double built_in =
      simulate(with(profile_catalog().load<Profile>("h100-vllm"))).latency_ms.tpot.mean;
  EXPECT_EQ(simulate(kept).latency_ms.tpot.mean, built_in);
  EXPECT_GT(simulate(replaced).latency_ms.tpot.mean, 48 * 0.6);  // layers x the time of two tokens
  EXPECT_NE(detail::term_factors(kept, kept.deployment.pool)[term::kExpertFloor], 1);
  EXPECT_EQ(detail::term_factors(replaced, replaced.deployment.pool)[term::kExpertFloor], 1);
}

TEST_F(NodeFit, ALogOfSlowLinksIsNotCountedTwice) {
  write_links(0.2);
  std::string table = read_file(folder_.path() / "collectives.csv");
  for (std::size_t at = table.find("moesim"); at != std::string::npos; at = table.find("moesim"))
    table.replace(at, 6, "nccl");
  folder_.write("collectives.csv", table);
  const Profile profile = fit({.base = "h100-vllm"}).profile;
  const Cluster nominal{node_catalog().load<Node>("hgx-h100"), 1,
                        fabric_catalog().load<Fabric>("ib-ndr")};
  const Collectives group(
      Topology({as_measured(nominal, profile.node_scales.value_or(NodeScales{}))}), profile,
      {0, 1, 2, 3, 4, 5, 6, 7});
  const Collectives healthy(Topology({nominal}), default_profile(nominal.node.gpu, "vllm"),
                            {0, 1, 2, 3, 4, 5, 6, 7});
  const Bytes large = mebibytes(256);
  EXPECT_NEAR(group.all_gather(large) / healthy.all_gather(large), 5, 0.5);
  EXPECT_NEAR(group.all_reduce(large) / healthy.all_reduce(large), 5,
              0.25);  // the engine's own, which was not timed
}

}  // namespace
}  // namespace moesim
