#include <fmt/core.h>

#include "cli/commands.hpp"
#include "core/json.hpp"
#include "core/overwrite.hpp"
#include "core/shell.hpp"
#include "reports/references.hpp"

namespace moesim {
namespace {

int run_init(const Arguments& arguments, Caller& /*caller*/) {
  const std::string schema_name = "scenario.schema.json";
  const Path file = arguments.operands.empty() ? "scenario.json" : arguments.operands[0];
  const Path schema = file.parent_path() / schema_name;
  if (std::filesystem::exists(file) || detail::same_file(file, schema))
    throw InputError(file.string(), "is taken; name another file");
  write_file(file, starting_scenario("./" + schema_name));
  write_file(schema, scenario_schema());
  if (arguments.has("json")) {
    fmt::print("{{\"scenario\": {}, \"schema\": {}}}\n", json_string(file.string()),
               json_string(schema.string()));
  } else {
    fmt::print("Wrote {}, and {} for your editor. Next:\n  moesim run {} --out results\n",
               file.string(), schema.string(), shell_word(file.string()));
  }
  return kDone;
}

}  // namespace

Command init_command() {
  return {"init",
          "[FILE]",
          "Write a commented scenario to start from",
          {},
          {"moesim init", "moesim init plans/a.json"},
          run_init};
}

}  // namespace moesim
