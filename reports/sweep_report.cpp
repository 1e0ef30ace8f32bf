#include "reports/sweep_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/csv.hpp"
#include "reports/wording.hpp"

namespace moesim {
namespace {

constexpr std::array<Choice<PointState>, 3> kPointStates{{
    {"ok", "Simulated", PointState::kDone},
    {"failed", "Refused, or ended in an error", PointState::kFailed},
    {"missing", "Not run yet", PointState::kMissing},
}};

constexpr std::string_view kPriceColumn = "cost.usd_per_million_output_tokens";

std::string point_line(const SweepPoint& point) {
  if (point.state == PointState::kFailed)
    return "failed: " + point.error.substr(0, point.error.find('\n'));
  if (point.state == PointState::kMissing) return "not run";
  return fmt::format(
      "{:>10}{:>10}{:>10}{:>10}{:>10}  {}", figure(point.figure("latency_ms.ttft.p95")),
      figure(point.figure("latency_ms.tpot.p95")), figure(point.figure("latency_ms.e2e.p95")),
      figure(point.lasting_figure("throughput.output_tokens_per_s")),
      dollars(point.lasting_figure(kPriceColumn)), point_verdict(point));
}

void describe_point(Fields& fields, const std::vector<VariedKeys>& varied, SweepPoint& point) {
  fields.group({"values", "Of the varied keys"}, [&](Fields& values) {
    for (std::size_t i = 0; i < varied.size(); ++i)
      values.text({varied[i].name, ""}, point.values[i]);
  });
  fields.choice({"status", "What became of it"}, point.state, kPointStates);
  if (point.state == PointState::kFailed) fields.text({"error", "Why"}, point.error);
  if (point.state != PointState::kDone) return;
  if (point.slo_met) fields.flag({"slo_met", "As slo.met in its result"}, *point.slo_met);
  fields.flag({"overloaded", "As in its result"}, point.overloaded);
  fields.group({"figures", "By their keys in its result"}, [&](Fields& figures) {
    for (std::size_t i = 0; i < point.figures.size(); ++i)
      figures.number({sweep_columns()[i], ""}, point.figures[i]);
  });
  fields.flag({"too_short", "The run could not tell, and no longer one was possible"},
              point.too_short);
  fields.group({"steady_state", "Of its result's long_run or steady_state, if reached"},
               [&](Fields& figures) {
                 for (std::size_t i = 0; i < point.steady_figures.size(); ++i)
                   figures.number({kSteadyColumns[i], ""}, point.steady_figures[i]);
               });
  fields.texts({"warnings", "What to doubt"}, point.warnings);
  Path file = point.result_file();
  fields.path({"result", "Its whole result, from the sweep's folder"}, file);
}

}  // namespace

std::string point_text(const SweepResult& sweep, const SweepPoint& point) {
  std::string text;
  for (std::size_t i = 0; i < point.values.size(); ++i)
    text += fmt::format("{}{}={}", i > 0 ? " " : "", sweep.varied[i].name, point.values[i]);
  return text;
}

std::string_view point_verdict(const SweepPoint& point) {
  if (point.state != PointState::kDone)
    return point.state == PointState::kFailed ? "failed" : "not run";
  if (point.overloaded) return "overloaded";
  if (point.too_short && point.slo_met.value_or(true)) return "too short to tell";
  if (!point.slo_met) return "ok";
  return *point.slo_met ? "SLO met" : "SLO missed";
}

std::vector<std::string> sweep_verdict(const SweepResult& sweep) {
  const SweepPoint* cheapest = nullptr;
  int good = 0;
  bool limited = false;
  for (const SweepPoint& point : sweep.points) {
    limited = limited || point.slo_met.has_value();
    if (point.state != PointState::kDone || point.overloaded || !point.slo_met.value_or(true))
      continue;
    ++good;
    const double price = point.lasting_figure(kPriceColumn);
    if (price > 0 && (cheapest == nullptr || price < cheapest->lasting_figure(kPriceColumn)))
      cheapest = &point;
  }
  std::vector<std::string> sentences;
  if (const int missing = sweep.count(PointState::kMissing); missing > 0) {
    sentences.push_back(
        fmt::format("INCOMPLETE: {} of {} points have not run. The same command runs only those.",
                    missing, sweep.points.size()));
  }
  sentences.push_back(fmt::format("{} of {} points {}.", good, sweep.points.size(),
                                  limited ? "meet the SLO" : "keep up with their load"));
  if (cheapest != nullptr) {
    sentences.push_back(
        fmt::format("The cheapest of them is {}, at {} for a million output tokens.",
                    point_text(sweep, *cheapest), dollars(cheapest->lasting_figure(kPriceColumn))));
  }
  if (const auto unsure = std::ranges::count(sweep.points, true, &SweepPoint::too_short);
      unsure > 0)
    sentences.push_back(fmt::format("{} ended too soon to tell whether that would last.", unsure));
  if (const int failed = sweep.count(PointState::kFailed); failed > 0) {
    sentences.push_back(fmt::format("{} could not be simulated; {} why.", failed,
                                    failed == 1 ? "its row says" : "their rows say"));
  }
  return sentences;
}

Warnings sweep_warnings(const SweepResult& sweep) {
  constexpr std::size_t kMostShown = 10;
  Warnings all;
  std::set<std::string_view> seen;
  for (const SweepPoint& point : sweep.points) {
    for (const std::string& warning : point.warnings) {
      if (seen.insert(warning).second && all.size() < kMostShown)
        all.push_back(fmt::format("First at {}: {}", point_text(sweep, point), warning));
    }
  }
  if (seen.size() > all.size())
    all.push_back(fmt::format("sweep.csv has {} more warnings.", seen.size() - all.size()));
  return all;
}

std::string sweep_text(const SweepResult& sweep, const Path& folder) {
  constexpr std::size_t kMostRows = 40;
  const std::span shown(sweep.points.data(), std::min(kMostRows, sweep.points.size()));
  std::string text = fmt::format("{}\n\n", fmt::join(sweep_verdict(sweep), "\n"));
  std::vector<std::size_t> widths;
  for (const VariedKeys& keys : sweep.varied) {
    widths.push_back(2 + std::max(keys.name.size(),
                                  std::ranges::max(keys.values, {}, &std::string::size).size()));
    text += fmt::format("{:<{}}", keys.name, widths.back());
  }
  text +=
      fmt::format("{:>10}{:>10}{:>10}{:>10}{:>10}\n", "TTFT", "TPOT", "reply", "tokens/s", "$/M");
  for (const SweepPoint& point : shown) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      text += fmt::format("{:<{}}", point.values[i], widths[i]);
    text += point_line(point) + "\n";
  }
  if (shown.size() < sweep.points.size())
    text += fmt::format("and {} more\n", sweep.points.size() - shown.size());
  text += "\nTimes are P95, in ms. Output tokens/s and cost are steady, where the load settles.";
  if (sweep.reused > 0) text += fmt::format(" {} points were already done.", sweep.reused);
  return text + fmt::format("\nWrote {} and {}.\n", (folder / "sweep.csv").string(),
                            (folder / "report.html").string());
}

std::string sweep_json(SweepResult sweep) {
  return fields_text([&](Fields& fields) {
    int version = kFormatVersion;
    fields.integer({"format_version", "Of this document"}, version);
    fields.integer({"reused", "Points that the folder already held"}, sweep.reused);
    fields.items(
        {"points", "The last key changes fastest"}, sweep.points.size(),
        [&](Fields& item, std::size_t i) { describe_point(item, sweep.varied, sweep.points[i]); });
  });
}

std::string sweep_csv(const SweepResult& sweep) {
  std::vector<std::string> header;
  header.reserve(sweep.varied.size());
  for (const VariedKeys& keys : sweep.varied) header.push_back(keys.name);
  // A varied key may have the name of a figure, as routing.load_cv does.
  const auto add_column = [&](const std::string& name) {
    header.push_back(std::ranges::count(header, name) > 0 ? "result." + name : name);
  };
  header.insert(header.end(), {"status", "slo.met", "overloaded"});
  std::ranges::for_each(sweep_columns(), add_column);
  header.insert(header.end(), {"result", "warnings", "error"});
  const std::size_t up_to_error = header.size();
  for (const std::string_view column : kSteadyColumns)
    header.push_back(fmt::format("steady_state.{}", column));

  std::string text = csv_row(header);
  for (const SweepPoint& point : sweep.points) {
    std::vector<std::string> row = point.values;
    row.emplace_back(name_of(kPointStates, point.state));
    if (point.state == PointState::kDone) {
      row.push_back(point.slo_met ? fmt::to_string(*point.slo_met) : "");
      row.push_back(fmt::to_string(point.overloaded));
      for (const double value : point.figures) row.push_back(fmt::to_string(value));
      row.push_back(point.result_file().string());
      row.push_back(fmt::to_string(fmt::join(point.warnings, " ")));
    }
    row.resize(up_to_error);
    row.back() = point.error;
    std::ranges::replace(row.back(), '\n', ' ');
    for (const double value : point.steady_figures) row.push_back(fmt::to_string(value));
    row.resize(header.size());
    text += csv_row(row);
  }
  return text;
}

}  // namespace moesim
