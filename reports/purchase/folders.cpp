#include "reports/purchase/folders.hpp"

#include <fmt/core.h>

#include <map>

#include "reports/launch_report.hpp"
#include "reports/purchase/advice.hpp"
#include "reports/purchase/pages.hpp"

namespace moesim {
namespace {

std::string runner_up_name(std::size_t place) { return fmt::format("runner-up-{}.json", place); }

std::map<std::string, std::string> files_of(const Cheapest& cheapest) {
  std::map<std::string, std::string> files{{"plan.json", cheapest_json(cheapest)},
                                           {"report.html", cheapest_page(cheapest)}};
  if (cheapest.best) files["best.json"] = to_json_text(cheapest.best->scenario);
  if (cheapest.nearest) files["nearest.json"] = to_json_text(*cheapest.nearest);
  if (!cheapest.launches.empty()) files["launch.txt"] = detail::launch_text(cheapest.launches);
  for (std::size_t i = 1; i < cheapest.by_node.size(); ++i)
    files[runner_up_name(i)] = to_json_text(cheapest.by_node[i].scenario);
  return files;
}

}  // namespace

void save_comparison(const Comparison& comparison, const Path& folder) {
  write_file(folder / "comparison.json", comparison_json(comparison));
  write_file(folder / "report.html", comparison_page(comparison));
}

void save_cheapest(const Cheapest& cheapest, const Path& folder, const Path& input) {
  namespace fs = std::filesystem;
  std::vector<std::string> earlier;
  if (fs::exists(folder / "plan.json")) earlier = {"best.json", "nearest.json", "launch.txt"};
  for (std::size_t i = 1; !earlier.empty() && fs::exists(folder / runner_up_name(i)); ++i)
    earlier.push_back(runner_up_name(i));

  const std::map<std::string, std::string> files = files_of(cheapest);
  for (const auto& [name, text] : files) write_file(folder / name, text);
  for (const std::string& name : earlier) {
    std::error_code missing;
    if (!files.contains(name) && !fs::equivalent(folder / name, input, missing))
      fs::remove(folder / name);
  }
}

}  // namespace moesim
