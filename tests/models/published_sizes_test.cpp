// The configs of 2026 against the sizes that their publishers state.
#include <map>

#include "core/csv.hpp"
#include "core/lines.hpp"
#include "models/sizes.hpp"
#include "tests/models/configs.hpp"

namespace moesim {
namespace {

// Such as 37B or 2.8T.
double stated_parameters(std::string_view text) {
  return std::stod(std::string(text)) * (text.ends_with('T') ? 1e12 : 1e9);
}

// The target is 4%. These miss it by the percentages that docs/models.md reports and explains.
const std::map<std::string, double> kKnownMisses{{"DeepSeek-V4-Flash-FP8.json active", 6.2},
                                                 {"DeepSeek-V4-Flash.json active", 6.2},
                                                 {"GLM-5-FP8.json active", 4.5},
                                                 {"GLM-5-NVFP4 active", 4.5},
                                                 {"GLM-5.2-FP8.json active", 5.8},
                                                 {"GLM-5.2.json active", 5.8},
                                                 {"MiniMax-M2.5-NVFP4.json active", 10.3},
                                                 {"Nemotron-3-Nano-30B-A3B-BF16.json active", 19.3},
                                                 {"Nemotron-3-Nano-30B-A3B-BF16.json total", 5.3},
                                                 {"Nemotron-3-Super-120B-A12B-FP8 active", 6.4},
                                                 {"gemma-4-26B-A4B.json active", -4.4}};

TEST(PublishedSizes, AreMetWithinFourPercentButForTheKnownMisses) {
  SKIP_WITHOUT_DATA();
  CsvReader table(data_path("2026/models/published.csv"));
  int rows = 0;
  for (; table.next(); ++rows) {
    const std::string file(table.text("file"));
    const ParameterCounts counts = count_parameters(load_model(data_path("2026/models/" + file)));
    for (const auto& [column, count] :
         {std::pair("total", counts.total), {"active", counts.active}}) {
      if (table.text(column).empty()) continue;
      const double percent = 100 * (count / stated_parameters(table.text(column)) - 1);
      const auto miss = kKnownMisses.find(file + " " + column);
      const bool known = miss != kKnownMisses.end();
      EXPECT_NEAR(percent, known ? miss->second : 0, known ? 0.1 : 4) << file << " " << column;
    }
  }
  EXPECT_GE(rows, 23);
}

TEST(PublishedSizes, AreThoseOfTheCatalog) {
  SKIP_WITHOUT_DATA();
  int compared = 0;
  for (const auto& entry : std::filesystem::directory_iterator(data_path("2026/models"))) {
    std::string_view name;  // the longest that the file's starts with
    for (const std::string_view each : model_catalog().names()) {
      const bool starts = folded(entry.path().filename().string()).starts_with(folded(each));
      if (starts && each.size() > name.size()) name = each;
    }
    if (name.empty()) continue;
    SCOPED_TRACE(name);
    const Model published = load_model(entry.path());
    const Model ours = load_model(name);
    EXPECT_EQ(count_parameters(ours).total, count_parameters(published).total);
    EXPECT_EQ(ours.layers, published.layers);
    EXPECT_EQ(cache_sizes(ours, Dtype::kFp8).per_token,
              cache_sizes(published, Dtype::kFp8).per_token);
    ++compared;
  }
  EXPECT_GE(compared, 22);
}

}  // namespace
}  // namespace moesim
