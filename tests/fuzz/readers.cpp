#include "tests/fuzz/readers.hpp"

#include <algorithm>
#include <array>

#include "calibration/importers/measurements.hpp"
#include "calibration/importers/routing_files.hpp"
#include "calibration/validation/bench_results.hpp"
#include "calibration/validation/serving_files.hpp"
#include "planning/import/import.hpp"
#include "sim/experts/placement.hpp"
#include "tests/support/files.hpp"
#include "workloads/workload.hpp"

namespace moesim {
namespace {

struct FuzzedReader {
  std::string_view name;  // also of its folder of samples
  void (*read)(const Path&, Warnings&);
};

void read_as_workload(const Path& file, Warnings& /*warnings*/) {
  Workload workload;
  workload.trace = file;
  const std::unique_ptr<RequestSource> source = open_workload(workload, Seed(1));
  while (source->next()) {
  }
}

constexpr std::array<FuzzedReader, 9> kFuzzedReaders{{
    {"scenario", [](const Path& file, Warnings&) { to_json_text(resolve(load_scenario(file))); }},
    {"model",
     [](const Path& file, Warnings&) { to_json_text(model_catalog().load<Model>(file.string())); }},
    {"trace", read_as_workload},
    {"timings", [](const Path& file, Warnings& warnings) { read_measurements({file}, warnings); }},
    {"routing", [](const Path& file, Warnings& warnings) { read_routing_files({file}, warnings); }},
    {"placement", [](const Path& file, Warnings&) { read_placement(file); }},
    {"launch",
     [](const Path& file, Warnings&) { import_scenario({file}, {"cluster.node=hgx-h100"}); }},
    {"scrape",
     [](const Path& file, Warnings&) {
       read_serving_runs({source_path("tests/fuzz/earlier.prom"), file},
                         source_path("scenarios/quickstart.json"), {});
     }},
    {"serving",
     [](const Path& file, Warnings&) {
       read_serving_runs({file},
                         is_bench_result(file) ? source_path("scenarios/quickstart.json") : "", {});
     }},
}};

}  // namespace

bool feed_reader(std::string_view reader, std::string_view bytes) {
  static const ScratchFolder folder;
  const auto found = std::ranges::find(kFuzzedReaders, reader, &FuzzedReader::name);
  ensure(found != kFuzzedReaders.end(), "no such reader");
  const Path file = folder.write("input", bytes);
  try {
    Warnings warnings;
    found->read(file, warnings);
  } catch (const InputError&) {
    return false;
  }
  return true;
}

}  // namespace moesim
