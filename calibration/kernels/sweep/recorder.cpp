#include "calibration/kernels/sweep/recorder.hpp"

#include <algorithm>

#include "core/csv.hpp"

namespace moesim::kernels {

Recorder::Recorder(Path folder, std::string gpu, Progress progress)
    : folder_(std::move(folder)), gpu_(std::move(gpu)), progress_(std::move(progress)) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) throw InputError(folder_.string(), "cannot be made a folder: " + error.message());
  if (std::filesystem::exists(folder_ / "device.csv")) {
    throw InputError(folder_.string(),
                     "already holds measurements; remove it, or give another --out");
  }
}

void Recorder::add(const Row& row) {
  const Seconds time = row.timing.median;
  const auto peak = ceilings_.peak.find(row.demand.format);
  const Seconds moving = ceilings_.copy.value > 0 ? row.demand.bytes / ceilings_.copy : Seconds{};
  const Seconds computing =
      peak != ceilings_.peak.end() ? row.demand.flops / peak->second : Seconds{};
  const Seconds roofline = std::max(moving, computing);
  const bool bounded = roofline.count() > 0;

  std::vector<Cell> cells{{"gpu", gpu_}, {"backend", "moesim"}};
  cells.insert(cells.end(), row.cells.begin(), row.cells.end());
  cells.insert(cells.end(), {{"time_us", fmt::format("{:.3f}", in_us(time))},
                             {"flag", row.flag},
                             {"source", "moesim-calibrate"},
                             {"spread", fmt::format("{:.3f}", row.timing.spread)},
                             {"roofline_us", bounded ? fmt::format("{:.3f}", in_us(roofline)) : ""},
                             {"check_error", fmt::format("{:.2g}", row.timing.error)}});
  append(row.table, cells);
  if (!row.flag.empty()) return;

  std::string line = fmt::format("{:<62}{:>10.1f} us, spread {:>3.0f}%", row.title, in_us(time),
                                 100 * row.timing.spread);
  if (bounded) {
    line += fmt::format("; {:>3.0f}% of the {} roofline, {:.1f} us", 100 * (roofline / time),
                        moving >= computing ? "memory" : "compute", in_us(roofline));
  }
  show(line);
  if (bounded && row.table == "moe_ffn") {
    (moving >= computing ? summary_.memory_bound_shares : summary_.compute_bound_shares)
        .push_back(roofline / time);
  }
}

void Recorder::add_figure(std::string_view name, std::string_view value, std::string_view unit) {
  append("device", {{"name", name}, {"value", value}, {"unit", unit}});
  show(fmt::format("{:<30}{} {}", name, value, unit));
}

void Recorder::add_figure(std::string_view name, double value, std::string_view unit) {
  add_figure(name, fmt::format("{:.5g}", value), unit);
}

void Recorder::note(const std::string& text) {
  if (std::ranges::count(summary_.notes, text) == 0) summary_.notes.push_back(text);
}

void Recorder::attempt(std::string_view what, const std::function<void()>& measure) {
  try {
    measure();
  } catch (const CannotMeasure& reason) {
    note(fmt::format("Not measured: {}, as {}.", what, reason.what()));
  } catch (const CheckFailed& failure) {
    show(summary_.failed_checks.emplace_back(
        fmt::format("Check failed, nothing written: {}: {}.", what, failure.what())));
  }
}

// A table is written whole each time, so an interrupted sweep leaves no half row.
void Recorder::append(const std::string& table, const std::vector<Cell>& cells) {
  const auto line_of = [&](std::string Cell::*member) {
    std::vector<std::string> fields(cells.size());
    std::ranges::transform(cells, fields.begin(), member);
    return csv_row(fields);
  };
  const std::string file = table + ".csv";
  std::string& text = texts_[file];
  if (text.empty()) text = line_of(&Cell::column);
  write_file(folder_ / file, text += line_of(&Cell::text));
  ++summary_.rows[file];
}

void Recorder::show(const std::string& line) const {
  progress_(fmt::format("[{:>3.0f}%] {}", 100 * done_, line));
}

}  // namespace moesim::kernels
