#include "planning/import/import.hpp"

#include "cli/commands.hpp"
#include "core/overwrite.hpp"
#include "reports/import_report.hpp"

namespace moesim {
namespace {

int run_import(const Arguments& arguments, Caller& caller) {
  const Path out = arguments.text("out");
  const Imported imported =
      import_scenario({arguments.operands.begin(), arguments.operands.end()}, arguments.all("set"));
  detail::refuse_overwrite({out});
  write_file(out, imported.text);
  caller.warn(imported.warnings);
  caller.answer([&] { return detail::import_json(imported, out); },
                [&] { return detail::import_text(imported, out); });
  return kDone;
}

}  // namespace

Command import_command() {
  return {
      "import",
      "FILE...",
      "Make a scenario from an engine's launch command, config or start-up log",
      {{"out", "SCENARIO", "The file to write"},
       {"set", "KEY=VALUE", "Set a key that the files do not give, such as cluster.node", true}},
      {"moesim import serve.sh --set cluster.node=hgx-h200 --out mine.json",
       "moesim import server.log before.prom after.prom --out mine.json"},
      run_import};
}

}  // namespace moesim
