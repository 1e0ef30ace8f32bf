#include <fmt/core.h>

#include "cli/commands.hpp"
#include "reports/references.hpp"

namespace moesim {
namespace {

int run_schema(const Arguments& arguments, Caller& /*caller*/) {
  if (arguments.options.size() > 1)
    throw InputError("usage", "give one of --markdown, --result and --json");
  fmt::print("{}", arguments.has("markdown") ? scenario_reference()
                   : arguments.has("result") ? result_reference()
                                             : scenario_schema());
  return kDone;
}

}  // namespace

Command schema_command() {
  return {"schema",
          "",
          "Print the JSON Schema of a scenario, or tables of keys",
          {{"markdown", "", "Print a scenario's keys as tables"},
           {"result", "", "Print the keys of result.json as tables"}},
          {"moesim schema > scenario.schema.json", "moesim schema --markdown | grep batch"},
          run_schema};
}

}  // namespace moesim
