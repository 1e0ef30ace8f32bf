// Fits every built-in profile again, and prints the table of errors in docs/fitting.md.
#include <fmt/core.h>

#include <set>

#include "calibration/fitting/fit.hpp"
#include "core/statistics.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

struct PooledFamily {
  const char* name;
  const char* entries;  // a pattern of "gpu: entry"; the first that matches has the entry
  bool meets_aim = true;
  std::set<std::vector<double>> errors;  // an entry that several engines share counts once
};

std::vector<PooledFamily> pooled_families() {
  return {{"NVLink and MORI exchanges", "_sided_|mori_"},
          {"DeepEP", "_dispatch|_combine"},
          {"Collectives over PCIe", "over pcie"},
          {"Collectives in and between NVL72 racks", "^gb.* over ", false},
          {"Collectives", " over "},
          {"aiter's GEMMs and experts", "^mi"},
          {"Fused experts", "fused_experts"},
          {"MXFP4 experts with 8-bit activations", "w4a8_mxfp4", false},
          {"Experts", "experts"},
          {"GEMMs", "gemm"},
          {"Sparse attention", "(dsa|csa|hca|msa)_"},
          {"Indexers", "indexer"},
          {"Linear attention", "(gdn|kda|mamba)_"},
          {"Hyper-connections", "hyper_"},
          {"Decode attention", "decode"},
          {"Prefill attention", "prefill"}};
}

void pool_errors(const FitResult& result, std::vector<PooledFamily>& families) {
  for (const HeldOutError& entry : result.entries) {
    const std::string label = result.profile.gpu + ": " + entry.name;
    const auto family = std::ranges::find_if(families, [&](const PooledFamily& each) {
      return testing::Value(label, testing::ContainsRegex(each.entries));
    });
    ASSERT_NE(family, families.end()) << label;
    family->errors.insert(entry.errors);
  }
}

void expect_same_fits(const Profile& shipped, const Profile& fitted) {
  SCOPED_TRACE(shipped.name + ": run scripts/fit-profiles");
  ASSERT_EQ(shipped.kernels.size(), fitted.kernels.size());
  EXPECT_EQ(shipped.collectives.size(), fitted.collectives.size());
  for (std::size_t i = 0; i < shipped.kernels.size(); ++i) {
    EXPECT_NEAR(shipped.kernels[i].origin.median_error.value_or(1),
                fitted.kernels[i].origin.median_error.value_or(0), 0.005);
  }
}

TEST(BuiltInProfiles, ComeFromThePublicTablesAndPredictHeldOutShapes) {
  SKIP_WITHOUT_DATA();
  Warnings warnings;
  const Measurements tables =
      read_measurements({data_path("kernels"), data_path("2026/kernels")}, warnings);
  EXPECT_THAT(warnings, testing::IsEmpty());
  std::vector<PooledFamily> families = pooled_families();
  for (const std::string_view name : profile_catalog().names()) {
    const auto shipped = profile_catalog().load<Profile>(name);
    const FitResult result = fit_profile(tables, {.gpu = shipped.gpu,
                                                  .twin = shipped.gpu == "h100" ? "h800" : "",
                                                  .engine = shipped.engine});
    expect_same_fits(shipped, result.profile);
    pool_errors(result, families);
  }
  for (const PooledFamily& family : families) {
    std::vector<double> errors;
    for (const auto& entry : family.errors) errors.insert(errors.end(), entry.begin(), entry.end());
    const double median = quantile(errors, 0.5);
    const double p90 = quantile(errors, 0.9);
    fmt::print("| {} | {} | {:.1f} | {:.1f} |\n", family.name, errors.size(), 100 * median,
               100 * p90);
    EXPECT_EQ(median <= 0.08 && p90 <= 0.25, family.meets_aim)
        << family.name << ": update docs/fitting.md";
  }
}

}  // namespace
}  // namespace moesim
