#include "calibration/fitting/routing_fit.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "core/csv.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::Contains;
using testing::HasSubstr;

RoutingFit fitted_to(const std::vector<Path>& files, const std::optional<Experts>& experts = {}) {
  Warnings warnings;
  return fit_routing(read_routing_files(files, warnings), experts);
}

TEST(RoutingFitting, RecoversTheSettingsThatMadeATrace) {
  const RoutingSettings truth{.load_cv = 0.8, .locality = {.reuse = 0.4, .stickiness = 0.15}};
  const Model model{.experts = {64, 4}, .layers = std::vector<Layer>(16, {.moe = true})};
  Warnings warnings;
  Router router(model.experts, load_popularity(truth, model, {"text"}, Seed{5}, warnings), truth,
                Seed{5});
  const TokenTrace trace = route_requests(router, router.table({}), std::vector<int>(60, 40));
  const RoutingSettings found = fit_routing({.trace = trace}, model.experts).routing;
  EXPECT_NEAR(found.load_cv.value_or(0), 0.8, 0.05);
  EXPECT_NEAR(found.locality.reuse, 0.4, 0.05);
  EXPECT_NEAR(found.locality.stickiness, 0.15, 0.07);
}

TEST(RoutingFitting, CountsGiveTheirCvAndHowTheirDomainsAgree) {
  const ScratchFolder folder;
  // Loads of 1 and 3 have a mean of 2 and a deviation of 1. The row of zeros is a dense layer.
  const Path day =
      folder.write("day.json", R"({"logical_count": [[0,0,0,0,0,0,0,0], [1,3,1,3,1,3,1,3]]})");
  const Path night = folder.write("night.json", R"({"logical_count": [[3,1,3,1,3,1,3,1]]})");
  const RoutingFit fit = fitted_to({day, night});
  EXPECT_EQ(fit.routing.load_cv, 0.5);
  EXPECT_EQ(fit.routing.domain_correlation, -1);
  EXPECT_THAT(fit.warnings, Contains(HasSubstr("set --model")));
}

TEST(RoutingFitting, AScenarioCanNameTheFileThatItWrites) {
  const ScratchFolder folder;
  const Path file = folder.write("routing.json", to_json_text(RoutingSettings{.load_cv = 0.7}));
  const auto read = [&](const Json& value) {
    RoutingSettings routing;
    read_fields(Json{{"routing", value}}, Place{folder.path() / "scenario.json"},
                [&](Fields& fields) {
                  fields.object({"routing", ""}, routing, expand_routing);
                });
    return routing;
  };
  EXPECT_EQ(read("routing.json").load_cv, 0.7);
  EXPECT_EQ(read({{"base", file.string()}, {"noise", 2}}).load_cv, 0.7);
  EXPECT_EQ(read("uniform").source, RoutingSource::kUniform);
  EXPECT_EQ(read({{"base", "uniform"}, {"noise", 2}}).source, RoutingSource::kUniform);
}

TEST(RoutingFitting, BadRecordingsNameTheFix) {
  const ScratchFolder folder;
  const Path counts = folder.write("counts.json", R"({"logical_count": [[1, 3, 1, 3]]})");
  const Path wider = folder.write("wider.json", R"({"logical_count": [[1, 3, 1, 3, 2]]})");
  const Path trace = folder.write("t.jsonl", R"({"request": 0, "pos": 0, "experts": [[0, 3]]})");
  EXPECT_THAT(input_error([&] { fitted_to({counts, wider}); }), HasSubstr("of one model"));
  EXPECT_THAT(input_error([&] { fitted_to({counts, trace}); }), HasSubstr("one kind at a time"));
  EXPECT_THAT(input_error([&] { fitted_to({trace}); }), HasSubstr("too few tokens"));
  EXPECT_THAT(input_error([&] { fitted_to({counts}, Experts{8, 2}); }), HasSubstr("--model"));
}

// The published figures of one recording, which were worked out without moesim.
struct PublishedRouting {
  std::vector<RoutingFigure> figures;
  Experts experts;
  int requests = 0;
  double skew_overlap = 0;
};

std::map<std::string, PublishedRouting> published_routing() {
  std::map<std::string, PublishedRouting> files;
  for (CsvReader table(data_path("routing/distinct_experts.csv")); table.next();) {
    PublishedRouting& file = files[std::string(table.text("file"))];
    const int batch = table.integer("batch");
    const double uniform = table.number("uniform_formula");
    Experts& experts = file.experts;
    if (batch == 1) {
      experts.top_k = std::lround(uniform);
      continue;
    }
    // Two tokens touch 2k - k^2 / E experts.
    if (batch == 2)
      experts.count = std::lround(std::pow(experts.top_k, 2) / (2 * experts.top_k - uniform));
    file.figures.push_back(
        {RoutingMeasure::kIndependent, batch, table.number("skew_only_formula")});
    if (const auto touched = table.optional_number("consecutive_tokens")) {
      file.figures.push_back({RoutingMeasure::kConsecutive, batch, *touched});
    }
  }
  for (CsvReader table(data_path("routing/reuse.csv")); table.next();) {
    PublishedRouting& file = files[std::string(table.text("file"))];
    file.requests = table.integer("requests");
    file.skew_overlap = table.number("skew_only_overlap");
    file.figures.push_back({RoutingMeasure::kOverlap, 1, table.number("lag1")});
  }
  return files;
}

double expect_within_a_tenth(const std::vector<FigureMatch>& matches,
                             const PublishedRouting& published) {
  double worst = 0;
  std::size_t compared = 0;
  for (const auto& [figure, synthetic] : matches) {
    for (const RoutingFigure& wanted : published.figures) {
      if (wanted.measure != figure.measure || wanted.tokens != figure.tokens) continue;
      EXPECT_NEAR(synthetic / wanted.value, 1, 0.1)
          << name_of(kRoutingMeasures, figure.measure) << " " << figure.tokens;
      worst = std::max(worst, std::abs(synthetic / wanted.value - 1));
      ++compared;
    }
  }
  EXPECT_EQ(compared, published.figures.size());
  return worst;
}

TEST(RoutingFitting, ReproducesEveryRealRecording) {
  SKIP_WITHOUT_DATA();
  auto published = published_routing();
  int files = 0;
  for (const std::string kind : {"counts", "tokens"}) {
    for (const auto& entry : std::filesystem::directory_iterator(data_path("routing") / kind)) {
      const std::string name = kind + "/" + entry.path().filename().string();
      SCOPED_TRACE(name);
      const bool listed = published.contains(name);
      const RoutingFit fit =
          fitted_to({entry.path()}, listed ? std::optional(published[name].experts) : std::nullopt);
      EXPECT_LT(std::abs(fit.figures.at(0).error()), 0.1) << "load CV";
      const double worst =
          listed ? expect_within_a_tenth(fit.figures, published[name]) : worst_error(fit.figures);
      EXPECT_LT(worst, 0.1);
      RecordProperty(name, fmt::format("{:.3f}, CV {:.3f}", worst, fit.figures[0].error()));
      ++files;
    }
  }
  EXPECT_GT(files, 0);
}

// Their requests' lengths are not published; each is taken to be as long as its longest window.
TEST(RoutingFitting, ReproducesTracesOfWhichOnlyTheFiguresArePublished) {
  SKIP_WITHOUT_DATA();
  for (const auto& [name, published] : published_routing()) {
    if (published.requests == 0 || std::filesystem::exists(data_path("routing") / name)) continue;
    SCOPED_TRACE(name);
    RoutingTarget target{.experts = published.experts, .figures = published.figures};
    int length = 0;
    for (const RoutingFigure& figure : published.figures) {
      if (figure.measure == RoutingMeasure::kConsecutive) length = std::max(length, figure.tokens);
    }
    target.request_tokens.assign(published.requests, length);
    // Unrelated tokens overlap by (1 + CV^2) k / E.
    const double cv =
        std::sqrt(published.skew_overlap * target.experts.count / target.experts.top_k - 1);
    const RoutingSettings routing = match_routing(target, {.load_cv = cv});
    const double worst =
        expect_within_a_tenth(compare_routing(target, routing, Seed{1}), published);
    RecordProperty(name, fmt::format("{:.3f}", worst));
  }
}

}  // namespace
}  // namespace moesim
