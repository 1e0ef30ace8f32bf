#include "cli/commands.hpp"
#include "reports/catalog_report.hpp"

namespace moesim {
namespace {

int run_catalog(const Arguments& /*arguments*/, Caller& caller) {
  caller.answer(catalog_json, catalog_text);
  return kDone;
}

}  // namespace

Command catalog_command() {
  return {"catalog",
          "",
          "List the built-in models, GPUs, nodes, fabrics, engines and profiles",
          {},
          {"moesim catalog", "moesim catalog --json"},
          run_catalog};
}

}  // namespace moesim
