#include "calibration/fitting/fit.hpp"

#include <fmt/core.h>

#include <cmath>

#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::HasSubstr;

// Products that take 4 us, and then the longer of their weights at 2,000 GB/s and their arithmetic
// at 500 TFLOP/s.
double paper_gemm_us(double n, double k, double m) {
  return 4 + std::max(2 * n * k / 2e6, 2 * n * k * m / 5e8);
}

std::string paper_gemms(std::string_view gpu, std::string_view backend, double slowness = 1) {
  std::string text = "gpu,backend,dtype,n,k,m,time_us\n";
  for (const int n : {2048, 8192, 16384}) {
    for (const int k : {4096, 8192}) {
      for (int m = 1; m <= 16384; m *= 4) {
        text += fmt::format("{},{},bf16,{},{},{},{}\n", gpu, backend, n, k, m,
                            slowness * paper_gemm_us(n, k, m));
      }
    }
  }
  return text;
}

class Fitting : public testing::Test {
 protected:
  FitResult fit(const FitRequest& request = {}) {
    return fit_profile(read_measurements({folder.path()}, warnings), request);
  }

  double gemm_us(const Gpu& gpu, Profile profile, int n, int k, int m) {
    profile.engine_costs = {};  // the kernel alone
    return in_us(GemmTimer(gpu, profile, {k, n}, warnings)(m));
  }

  ScratchFolder folder;
  Warnings warnings;
  Gpu h100 = gpu_catalog().load<Gpu>("h100");
};

TEST_F(Fitting, PredictsAShapeThatItWasNotShown) {
  folder.write("gemm.csv", paper_gemms("H100", "sglang-0.5"));
  const FitResult result = fit();
  EXPECT_EQ(result.profile.engine, "sglang");
  EXPECT_TRUE(result.families.at(0).whole_shapes);
  EXPECT_LT(result.families.at(0).p90, 0.05);
  for (const int m : {2, 8192}) {
    EXPECT_NEAR(gemm_us(h100, result.profile, 12288, 6144, m) / paper_gemm_us(12288, 6144, m), 1,
                0.03);
  }
}

TEST_F(Fitting, TheErrorOfAShapeIsFoundWithoutIt) {
  // A fifth of the rows are of one shape, which takes twice its time on paper: an error of 50%.
  std::string text = paper_gemms("H100", "vllm");
  for (int m = 1; m <= 12; ++m) {
    text +=
        fmt::format("H100,vllm,bf16,32768,32768,{},{}\n", m, 2 * paper_gemm_us(32768, 32768, m));
  }
  folder.write("gemm.csv", text);
  EXPECT_NEAR(fit().families.at(0).p90, 0.5, 0.03);
}

TEST_F(Fitting, TakesTheNewestVersionAndOwnMeasurementsOnRequest) {
  const auto slowness = [&](const FitRequest& request = {}) {
    const Profile profile = fit(request).profile;
    const Gpu gpu =
        as_measured({{.gpu = h100}}, profile.node_scales.value_or(NodeScales{})).node.gpu;
    return gemm_us(gpu, profile, 8192, 8192, 4096) / paper_gemm_us(8192, 8192, 4096);
  };
  folder.write("old.csv", paper_gemms("H100", "vllm-0.9.0", 3));
  folder.write("new.csv", paper_gemms("H100", "vllm-0.10.0"));
  EXPECT_NEAR(slowness(), 1, 0.05);
  folder.write("own.csv", paper_gemms("NVIDIA H100 80GB HBM3", kOwnBackend, 2));
  EXPECT_NEAR(slowness({.own_kernels = true}), 2, 0.1);
}

TEST_F(Fitting, ABaseKeepsWhatWasNotMeasured) {
  folder.write("gemm.csv", paper_gemms("H100", "vllm"));
  EXPECT_EQ(fit({.base = "h100-vllm"}).profile.kernels.size(),
            default_profile(h100, "vllm").kernels.size());
  EXPECT_THAT(input_error([&] { fit({.gpu = "h100", .base = "b200-vllm"}); }), HasSubstr("--base"));
}

TEST_F(Fitting, ADeviceOutsideTheCatalogIsDescribedByItsReport) {
  folder.write("gemm.csv", paper_gemms("Acme X1", kOwnBackend));
  EXPECT_THAT(input_error([&] { fit(); }), HasSubstr("device.csv"));
  folder.write("device.csv",
               "name,value,unit\nformat,1,\ngpu,Acme X1,\ndriver,1.2,\nmemory_gb,48,GB\n"
               "copy_gb_per_s,1900,GB/s\npeak_bf16_tflops,520,TFLOP/s\n");
  const ScratchFolder saved;
  const Path out = saved.path() / "x1.json";
  save_fit(fit({.name = "x1"}), out);
  const auto profile = profile_catalog().load<Profile>(out.string());
  const auto gpu = gpu_catalog().load<Gpu>(device_path(out).string());
  EXPECT_THAT(profile.sources, Contains("driver: 1.2"));
  EXPECT_NEAR(gemm_us(gpu, profile, 8192, 8192, 1) / paper_gemm_us(8192, 8192, 1), 1, 0.05);
}

TEST_F(Fitting, TooFewPointsAreAnError) {
  std::string text = "gpu,backend,dtype,n,k,m,time_us\n";
  for (int m = 1; m <= 5; ++m) text += fmt::format("H100,vllm,bf16,64,64,{},5\n", m);
  folder.write("gemm.csv", text);
  EXPECT_THAT(input_error([&] { fit(); }), HasSubstr("it has 5 points, and needs 6"));
}

TEST_F(Fitting, OwnLayersAreComparedWithTheFastestPublishedRow) {
  std::string text =
      "gpu,backend,scope,dtype,hidden,inter,experts,topk,tp,ep,routing,tokens,active_experts,"
      "rank_rows,tiles64,time_us\n";
  for (int tokens = 1; tokens <= 7; ++tokens) {
    const double own = tokens == 3 ? 1.5 : 1.1;
    for (const auto& [backend, factor] :
         {std::pair{"vllm", 1.0}, {"sglang", 1.3}, {"moesim", own}}) {
      text += fmt::format("H100,{0},layer,bf16,2048,768,128,8,1,1,balanced,{1},{2},{2},{2},{3}\n",
                          backend, tokens, 8 * tokens, factor * 40 * tokens);
    }
  }
  folder.write("moe_ffn.csv", text);
  const PublishedComparison comparison = fit().published.at(0);
  EXPECT_EQ(comparison.points, 7);
  EXPECT_NEAR(comparison.median_ratio, 1.1, 1e-9);
  EXPECT_NEAR(comparison.worst_ratio, 1.5, 1e-9);
  EXPECT_EQ(comparison.worst_tokens, 3);
}

TEST_F(Fitting, HeldOutH100ShapesAreWithinTheTargets) {
  SKIP_WITHOUT_DATA();
  const FitResult result = fit_profile(read_measurements({data_path("kernels")}, warnings),
                                       {.gpu = "h100", .twin = "h800", .engine = "vllm"});
  EXPECT_EQ(result.families.size(), 6);
  for (const HeldOutError& family : result.families) {
    EXPECT_LE(family.median, 0.08) << family.name;
    EXPECT_LE(family.p90, 0.25) << family.name;
  }
}

}  // namespace
}  // namespace moesim
