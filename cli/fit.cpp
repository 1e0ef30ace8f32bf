#include <fmt/core.h>

#include "cli/commands.hpp"
#include "reports/fit_report.hpp"

namespace moesim {
namespace {

int run_fit(const Arguments& arguments) {
  const auto option = [&](std::string_view name) {
    return arguments.has(name) ? arguments.text(name) : "";
  };
  const Path out = arguments.text("out");
  const FitRequest request{.name = out.stem().string(),
                           .gpu = option("gpu"),
                           .twin = option("twin"),
                           .engine = option("engine"),
                           .backend = option("backend"),
                           .base = option("base"),
                           .node = option("node"),
                           .fabric = option("fabric")};
  Warnings warnings;
  const Measurements measurements =
      read_measurements({arguments.operands.begin(), arguments.operands.end()}, warnings);
  const FitResult result = fit_profile(measurements, request, warnings);
  save_fit(result, out);
  print_warnings(result.warnings);
  fmt::print("{}", arguments.has("json") ? fit_json(result, out) : fit_text(result, out));
  return kDone;
}

}  // namespace

Command fit_command() {
  return {"fit",
          "FILE...",
          "Fit a profile to measurements",
          {{"out", "PROFILE", "The profile to write"},
           {"gpu", "NAME|FILE", "The GPU whose rows to fit"},
           {"twin", "NAME", "A GPU with the same chip and memory, whose kernel rows count too"},
           {"engine", "NAME", "vllm, sglang or trtllm"},
           {"backend", "PREFIX", "Only rows of this backend; by default the engine's newest"},
           {"base", "PROFILE", "Keep this profile's entries for what was not measured"},
           {"node", "NAME|FILE", "The node that collectives were timed on"},
           {"fabric", "NAME|FILE", "The network that they were timed on"}},
          {"moesim fit measured/ --out my-node.json",
           "moesim fit all_reduce.log --base h100-vllm --fabric ib-ndr --out my-cluster.json"},
          run_fit};
}

}  // namespace moesim
