#include "reports/benchmark_report.hpp"

#include <fmt/core.h>

#include "core/shell.hpp"

namespace moesim::detail {
namespace {

std::string fit_of_results(const std::vector<Benchmark>& benchmarks, const Path& scenario,
                           const Path& out) {
  std::string command = "moesim fit";
  for (const Benchmark& each : benchmarks) command += " " + each.result_file;
  return fmt::format("{} --scenario {} --out {}", command, shell_word(scenario.string()),
                     shell_word(out.string()));
}

}  // namespace

void describe(Fields& fields, Benchmark& benchmark) {
  fields.text({"purpose", "What it would tell"}, benchmark.purpose);
  fields.integer({"clients", "Requests in flight"}, benchmark.clients);
  fields.integer({"requests", "In all"}, benchmark.requests);
  fields.integer({"input_tokens", "Of each"}, benchmark.input_tokens);
  fields.integer({"output_tokens", "Of each"}, benchmark.output_tokens);
  fields.text({"result_file", "That it saves"}, benchmark.result_file);
  fields.text({"command", "It reads MODEL and URL"}, benchmark.command);
}

std::string benchmarks_text(const std::vector<Benchmark>& benchmarks, const Path& scenario,
                            const Path& out) {
  std::string text =
      "# These benchmarks would teach moesim most, the best first. One is enough to fit.\n"
      "# Set MODEL to the served model's name, and URL to the server's or the router's address.\n";
  for (const Benchmark& each : benchmarks)
    text += fmt::format("\n# With {}.\n{}\n", each.purpose, each.command);
  return text + fmt::format("\n{}\n", fit_of_results(benchmarks, scenario, out));
}

std::string benchmarks_json(std::vector<Benchmark> benchmarks, const Path& scenario,
                            const Path& out) {
  std::string fit = fit_of_results(benchmarks, scenario, out);
  return fields_text([&](Fields& fields) {
    fields.list({"benchmarks", "The most telling first"}, benchmarks);
    fields.text({"then", "The command that fits their results"}, fit);
  });
}

}  // namespace moesim::detail
