#include "reports/purchase/folders.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "reports/launch_report.hpp"
#include "reports/purchase/pages.hpp"
#include "reports/purchase/tables.hpp"

namespace moesim {
namespace {

std::map<std::string, std::string> files_of(const Cheapest& cheapest) {
  std::map<std::string, std::string> files{{"plan.json", cheapest_json(cheapest)},
                                           {"report.html", cheapest_page(cheapest)}};
  if (cheapest.best) files["best.json"] = to_json_text(cheapest.best->scenario);
  if (cheapest.elastic) files["elastic.json"] = to_json_text(cheapest.elastic->scenario);
  if (cheapest.nearest) files["nearest.json"] = to_json_text(*cheapest.nearest);
  if (!cheapest.launches.empty()) files["launch.txt"] = detail::launch_text(cheapest.launches);
  for (auto [name, each] : detail::alternatives_of(cheapest)) {
    std::ranges::replace(name, ' ', '-');
    if (each != cheapest.by_node.data()) files[name + ".json"] = to_json_text(each->scenario);
  }
  return files;
}

}  // namespace

void save_comparison(const Comparison& comparison, const Path& folder) {
  write_file(folder / "comparison.json", comparison_json(comparison));
  write_file(folder / "report.html", comparison_page(comparison));
}

std::vector<std::string> detail::plan_files() {
  constexpr int kMostOfAKind = 64;
  std::vector<std::string> names{"plan.json",  "report.html",    "best.json",   "nearest.json",
                                 "launch.txt", "unrounded.json", "elastic.json"};
  for (const char* kind : {"runner-up", "surer", "faster"}) {
    for (int place = 1; place <= kMostOfAKind; ++place)
      names.push_back(fmt::format("{}-{}.json", kind, place));
  }
  return names;
}

void save_cheapest(const Cheapest& cheapest, const Path& folder, const Path& input) {
  namespace fs = std::filesystem;
  const bool renewal = fs::exists(folder / "plan.json");
  const std::map<std::string, std::string> files = files_of(cheapest);
  for (const auto& [name, text] : files) write_file(folder / name, text);
  for (const std::string& name : detail::plan_files()) {
    std::error_code missing;
    if (renewal && !files.contains(name) && !fs::equivalent(folder / name, input, missing))
      fs::remove(folder / name);
  }
}

}  // namespace moesim
