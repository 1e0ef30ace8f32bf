// Reads the commands of a shell script without running any of them.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace moesim::detail {

using Words = std::vector<std::string>;

struct ShellCommand {
  Words words;                                   // with variables put in
  std::map<std::string, std::string> variables;  // as they stood
  int line = 0;
};

struct ShellScript {
  std::vector<ShellCommand> commands;
  std::map<std::string, std::string> files;  // that it writes with echo or a here-document
  std::vector<std::string> comments;
};

// What cannot be known, such as a variable that is never set or a command's output, stays in its
// word with its $. Every branch of an `if` is read, and a loop's body once, with its first value.
ShellScript read_shell_script(std::string_view text,
                              std::map<std::string, std::string> variables = {});

// Empty unless the text is whole numbers and variables, joined by + - * / and brackets.
std::string shell_arithmetic(std::string_view text,
                             const std::map<std::string, std::string>& variables);

}  // namespace moesim::detail
