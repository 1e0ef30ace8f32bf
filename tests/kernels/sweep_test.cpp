#include "calibration/kernels/sweep/sweep.hpp"

#include <nlohmann/json.hpp>

#include "core/csv.hpp"
#include "core/json.hpp"
#include "tests/kernels/devices.hpp"
#include "tests/support/files.hpp"

namespace moesim::kernels {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view kTinyConfig = R"({
  "model_type": "mixtral", "hidden_size": 256, "intermediate_size": 128, "num_hidden_layers": 2,
  "num_attention_heads": 4, "num_key_value_heads": 2, "num_local_experts": 8,
  "num_experts_per_tok": 2, "vocab_size": 512, "max_position_embeddings": 4096})";

class Sweep : public testing::Test {
 protected:
  SweepSummary sweep(Device& device, SweepRequest request) {
    request.models = {model_};
    request.max_tokens = 2;
    if (request.dtypes.empty()) request.dtypes = {"bf16"};
    return run_sweep(device, plan_sweep(request, device.info(), notes_), out_, [](const auto&) {});
  }

  ScratchFolder folder_;
  std::string model_ = folder_.write("config.json", kTinyConfig).string();
  Path out_ = folder_.path() / "measured";
  Warnings notes_;
};

TEST_F(Sweep, WritesNothingForAKernelThatIsWrong) {
  struct Faulty : CpuLike {
    void run(const Kernel& kernel) override {
      if (!std::holds_alternative<Activate>(kernel)) cpu_->run(kernel);
    }
  } device;
  const SweepSummary summary = sweep(device, {.parts = {"experts", "gemm"}});
  EXPECT_THAT(summary.failed_checks, Contains(HasSubstr("activation differs from the reference")));
  EXPECT_FALSE(std::filesystem::exists(out_ / "moe_ffn.csv"));
  EXPECT_EQ(summary.rows.at("gemm.csv"), 4);  // two projections at two sizes
}

TEST_F(Sweep, MeasuresWhatItCanOfASmallDevice) {
  struct Small : CpuLike {
    Small() { info_.fp8 = false; }
    Memory allocate(std::size_t bytes) override {
      if (bytes > 3'000'000) throw CannotMeasure("it is too large");
      return cpu_->allocate(bytes);
    }
  } device;
  const SweepSummary summary =
      sweep(device, {.dtypes = {"fp8", "mxfp4"}, .parts = {"small", "links"}});
  EXPECT_THAT(notes_, testing::ElementsAre(HasSubstr("fp8 is not"), HasSubstr("mxfp4 is not"),
                                           "bf16 is measured instead."));
  EXPECT_THAT(summary.notes, Contains("Not measured: copies, as it is too large."));
  EXPECT_THAT(summary.notes, Contains(HasSubstr("links between GPUs")));
  EXPECT_THAT(summary.failed_checks, IsEmpty());
  EXPECT_GT(summary.rows.at("small_kernels.csv"), 0);
}

TEST_F(Sweep, WritesTheLinksThatDeliverTheRightValues) {
  struct Linked : CpuLike {
    void measure_links(const LinkReport& report) override {
      report({"all_reduce",
              "nvlink",
              8,
              1024,
              {microseconds(30), microseconds(10), microseconds(20)}});
      report({"all_to_all", "nvlink", 8, 1024, {}});
    }
  } device;
  EXPECT_THAT(sweep(device, {.parts = {"links"}}).failed_checks,
              testing::ElementsAre(HasSubstr("all_to_all")));
  CsvReader table(out_ / "collectives.csv");
  ASSERT_TRUE(table.next());
  EXPECT_EQ(table.number("time_us"), 20);
  EXPECT_EQ(table.number("spread"), 0.8);  // (28 - 12) / 20
  EXPECT_FALSE(table.next());
}

TEST_F(Sweep, ChecksBlockScaledGemmsWithTheirScales) {
  struct Blocks : CpuLike {
    explicit Blocks(bool drops_a_scale) : faulty(drops_a_scale) {
      info_.block_formats = {BlockFormat::kFp8By128, BlockFormat::kFp8By32, BlockFormat::kFp4By16};
    }
    void run(const Kernel& kernel) override {
      Kernel changed = kernel;
      if (auto* gemm = std::get_if<BlockGemm>(&changed); gemm != nullptr && faulty)
        gemm->weight_scales = gemm->input_scales;
      cpu_->run(changed);
    }
    bool faulty;
  };
  for (const bool faulty : {false, true}) {
    Blocks device(faulty);
    const SweepPlan plan =
        plan_sweep({.models = {model_}, .parts = {"gemm"}, .max_tokens = 4}, device.info(), notes_);
    const Path out = out_ / std::to_string(static_cast<int>(faulty));
    const SweepSummary summary = run_sweep(device, plan, out, [](const auto&) {});
    EXPECT_EQ(summary.failed_checks.size(),
              faulty ? 9 : 0);  // a peak and two projections, in three formats
    EXPECT_EQ(read_file(out / "gemm.csv").find("nvfp4") == std::string::npos, faulty);
  }
  EXPECT_THAT(block_values(BlockFormat::kFp4By16, "\xF1", 1), testing::ElementsAre(0.5, -6));
}

TEST_F(Sweep, HoldsALoadOnEveryGpuAndKeepsWhyOneSlowedDown) {
  // The second of three takes twice as long in the later half of a long run.
  struct OneOfThree : CpuLike {
    explicit OneOfThree(int number) : hot(number == 1) { info_.gpus = 3; }
    std::unique_ptr<Device> open_peer(int gpu) override {
      return std::make_unique<OneOfThree>(gpu);
    }
    std::string slowdown() override { return hot ? "power brake" : ""; }
    std::vector<Seconds> time(const Kernels& kernels, int repeats, Launch /*launch*/) override {
      std::vector<Seconds> times(repeats, milliseconds(1) * static_cast<double>(kernels.size()));
      for (int i = 20; hot && i < repeats; ++i) times[i] *= 2;
      return times;
    }
    bool hot;
  } device(0);
  SweepPlan plan = plan_sweep({.dtypes = {"bf16"}, .parts = {"links"}}, device.info(), notes_);
  plan.hold = Seconds{1};
  run_sweep(device, plan, out_, [](const auto&) {});
  const std::string table = read_file(out_ / "device.csv");
  EXPECT_THAT(table, HasSubstr("gpu2.sustained_bf16_tflops,0.90597,"));  // 2 x 768^3 in 1 ms
  EXPECT_THAT(table, HasSubstr("gpu1.sustained_bf16_tflops,0.45298,"));
  EXPECT_THAT(table, HasSubstr("gpu1.slowdown,power brake"));
}

TEST_F(Sweep, StopsWhenItsTimeIsUp) {
  const SweepSummary summary = sweep(*open_cpu(), {.parts = {"gemm"}, .limit = {}});
  EXPECT_THAT(summary.notes, Contains(HasSubstr("4 of 4 points left")));
}

TEST_F(Sweep, RefusesBadOptions) {
  const auto refusal = [&](std::vector<std::string> words) {
    words.insert(words.end(), {"--out", out_.string(), "--device", "cpu"});
    const ProgramRun run = run_program("moesim-calibrate", words);
    EXPECT_EQ(run.status, 2);
    return run.err;
  };
  EXPECT_THAT(refusal({"--model", model_, "--ep", "3"}), HasSubstr("must divide the 8 experts"));
  EXPECT_THAT(refusal({"--tp", "2"}), HasSubstr("need --model"));
  EXPECT_THAT(refusal({"--only", "gem"}), HasSubstr("gemm"));
  EXPECT_THAT(refusal({"--method", "wgmma"}), HasSubstr("does not run on cpu"));
  EXPECT_THAT(refusal({"--max-tokens", "0"}), HasSubstr("1 or more"));
  EXPECT_FALSE(std::filesystem::exists(out_));
  std::filesystem::create_directory(out_);
  write_file(out_ / "device.csv", "name,value,unit\n");
  EXPECT_THAT(refusal({}), HasSubstr("already holds measurements"));
}

TEST_F(Sweep, MeasureFitPredictOnTheCpu) {
  const ProgramRun measured =
      run_program("moesim-calibrate", {"--out", out_.string(), "--device", "cpu", "--model", model_,
                                       "--dtype", "bf16", "--max-tokens", "32", "--json"});
  ASSERT_EQ(measured.status, 0) << measured.err;
  EXPECT_EQ(Json::parse(measured.out)["rows"]["moe_ffn.csv"], 12);  // 6 sizes, even and skewed

  const Path profile = folder_.path() / "cpu.json";
  const ProgramRun fitted =
      run_program("moesim", {"fit", out_.string(), "--out", profile.string()});
  ASSERT_EQ(fitted.status, 0) << fitted.err;
  EXPECT_EQ(read_json(profile)["kernels"].size(), 3);  // experts, GEMM and decode attention

  const Path scenario = folder_.write("scenario.json", R"({
    "model": "config.json", "cluster": {"node": {"base": "hgx-h100", "gpu": "cpu.gpu.json"}},
    "deployment": {"profile": "cpu.json"}, "routing": {"source": "uniform"},
    "workload": {"requests": 16, "input_tokens": 8, "output_tokens": 16}})");
  const ProgramRun run = run_program("moesim", {"run", scenario.string(), "--json"});
  ASSERT_EQ(run.status, 0) << run.err;

  // A decode step holds two expert layers of 16 tokens. Half allows for a noisy machine.
  CsvReader table(out_ / "moe_ffn.csv");
  while (table.next() && table.integer("tokens") != 16) {
  }
  const double experts_ms = 2 * table.number("time_us") / 1000;
  EXPECT_GT(Json::parse(run.out)["latency_ms"]["tpot"]["p50"], experts_ms / 2);
}

}  // namespace
}  // namespace moesim::kernels
