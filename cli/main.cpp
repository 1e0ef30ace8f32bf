#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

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
  fmt::print(stream, "\nmoesim COMMAND --help gives a command's options and examples.\n");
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
  try {
    const int status = moesim::dispatch({argv + 1, argv + argc});
    if (std::fflush(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "writing standard output");
    }
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "moesim: %s\n", error.what());
    return dynamic_cast<const moesim::InputError*>(&error) ? moesim::kBadInput : moesim::kFailed;
  }
}
