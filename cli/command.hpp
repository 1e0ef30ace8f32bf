#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/caller.hpp"

namespace moesim {

enum ExitStatus { kDone = 0, kFailed = 1, kBadInput = 2, kSloMissed = 3 };

struct Option {
  std::string_view name;
  std::string_view value;  // as help shows it; empty for a flag
  std::string_view help;
  bool repeats = false;
};

class Arguments {
 public:
  std::vector<std::string> operands;
  std::map<std::string, std::vector<std::string>, std::less<>> options;

  bool has(std::string_view name) const { return options.contains(name); }
  std::vector<std::string> all(std::string_view name) const;
  // These throw InputError if the option is missing and has no fallback.
  std::string text(std::string_view name) const;
  int integer(std::string_view name, std::optional<int> fallback = {}) const;
};

// Every command also takes --json and --help.
struct Command {
  std::string_view name;
  std::string_view
      operands;  // "", "MODEL", "[FILE]", "FILE..." or "[FILE...]": it sets how many are taken
  std::string_view summary;
  std::vector<Option> options;
  std::vector<std::string_view> examples;
  int (*run)(const Arguments&, Caller&);
};

// Throws InputError if the command does not take these words.
Arguments read_arguments(const Command& command, const std::vector<std::string>& words);
// In a terminal.
int run_command(const Command& command, const std::vector<std::string>& words);

// The exit status of `program`. What it throws becomes a message on standard error.
int run_main(const std::function<int()>& program);

}  // namespace moesim
