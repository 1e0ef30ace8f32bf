#include <fmt/core.h>

#include <cstdio>

#include "cli/commands.hpp"

namespace moesim {
namespace {

void print_overview(std::FILE* stream) {
  fmt::print(stream,
             "moesim simulates Mixture-of-Experts serving on a GPU cluster.\n\n"
             "Usage: moesim COMMAND [options]\n\n");
  for (const Command& command : all_commands()) {
    fmt::print(stream, "  {:<10}{}\n", command.name, command.summary);
  }
  fmt::print(stream,
             "\nTo begin, `moesim init` writes a scenario, and `moesim run` simulates it.\n"
             "`moesim COMMAND --help` gives a command's options and examples.\n");
}

int dispatch(const std::vector<std::string>& words) {
  if (words.empty()) {
    print_overview(stderr);
    return kBadInput;
  }
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    print_overview(stdout);
    return kDone;
  }
  if (words[0] == "--version") {
    fmt::print("moesim {}\n", MOESIM_VERSION);
    return kDone;
  }
  std::vector<std::string_view> names;
  for (const Command& command : all_commands()) {
    if (command.name == words[0]) return run_command(command, {words.begin() + 1, words.end()});
    names.push_back(command.name);
  }
  throw InputError(words[0], "is not a command; " + suggest(words[0], names));
}

}  // namespace
}  // namespace moesim

int main(int argc, char** argv) {
  return moesim::run_main([&] { return moesim::dispatch({argv + 1, argv + argc}); });
}
