#include "cli/commands.hpp"
#include "reports/model_report.hpp"

namespace moesim {
namespace {

int run_inspect(const Arguments& arguments, Caller& caller) {
  const auto model = model_catalog().load<Model>(arguments.operands[0]);
  caller.answer([&] { return model_json(model); }, [&] { return model_text(model); });
  return kDone;
}

}  // namespace

Command inspect_command() {
  return {"inspect",
          "MODEL",
          "Show the sizes of a built-in model, a config.json or its folder",
          {},
          {"moesim inspect deepseek-v3", "moesim inspect gpt-oss-120b --json"},
          run_inspect};
}

}  // namespace moesim
