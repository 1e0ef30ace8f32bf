#include "cli/commands.hpp"
#include "core/overwrite.hpp"
#include "reports/placement_report.hpp"

namespace moesim {
namespace {

int run_place(const Arguments& arguments, Caller& caller) {
  const Path out = arguments.text("out");
  const GpuGroups groups{arguments.integer("gpus"), arguments.integer("nodes", 1),
                         arguments.integer("groups", 1)};
  const int redundant = arguments.integer("redundant", 0);
  const std::vector<Path> counts(arguments.operands.begin(), arguments.operands.end());
  detail::refuse_overwrite({out}, counts);
  const PlacementResult result = place_experts(counts, groups, redundant);
  write_file(out, placement_text(result.placement));
  caller.warn(result.warnings);
  caller.answer([&] { return place_json(result, out); },
                [&] { return place_text(result, out, redundant); });
  return kDone;
}

}  // namespace

Command place_command() {
  return {"place",
          "COUNTS...",
          "Place experts on GPUs so that measured loads are even",
          {{"gpus", "G", "The number of GPUs that the experts are spread over"},
           {"nodes", "N", "The number of nodes that hold those GPUs; by default 1"},
           {"redundant", "R", "Extra copies of experts in each layer; by default 0"},
           {"groups", "K", "Keep each of the model's K expert groups inside one node"},
           {"out", "FILE", "The placement to write, in SGLang's format"}},
          {"moesim place counts.json --gpus 32 --nodes 4 --redundant 32 --out placement.json",
           "moesim place day.json night.json --gpus 16 --nodes 2 --groups 8 --out placement.json"},
          run_place};
}

}  // namespace moesim
