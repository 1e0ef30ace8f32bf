#include "cli/command.hpp"

#include <fmt/core.h>

#include <boost/program_options.hpp>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <system_error>

#include "cli/signals.hpp"
#include "cli/terminal.hpp"
#include "core/overwrite.hpp"

namespace moesim {
namespace {

namespace po = boost::program_options;

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.push_back({"json", "", "Print one JSON document and nothing else"});
  options.push_back({"help", "", "Print this help"});
  return options;
}

// A command may be a program of its own.
std::string invocation(const Command& command) {
  return fmt::format("{}{}", command.name.starts_with("moesim-") ? "" : "moesim ", command.name);
}

std::string usage(const Command& command) {
  return fmt::format("{}{}{} [options]", invocation(command), command.operands.empty() ? "" : " ",
                     command.operands);
}

void print_help(const Command& command) {
  fmt::print("Usage: {}\n\n{}.\n\nOptions:\n", usage(command), command.summary);
  for (const Option& option : options_of(command)) {
    fmt::print("  {:<28}{}\n", fmt::format("--{} {}", option.name, option.value), option.help);
  }
  fmt::print("\nExamples:\n");
  for (const std::string_view example : command.examples) fmt::print("  {}\n", example);
}

Arguments parse(const Command& command, const std::vector<std::string>& words) {
  po::options_description known;
  for (const Option& option : options_of(command)) {
    const std::string name(option.name);
    if (option.value.empty()) {
      known.add_options()(name.c_str(), "");
    } else {
      known.add_options()(name.c_str(), po::value<std::string>(), "");
    }
  }
  const int style = po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
  const po::parsed_options parsed =
      po::command_line_parser(words).options(known).style(style).run();
  Arguments arguments;
  for (const po::option& given : parsed.options) {
    auto& values =
        given.position_key >= 0 ? arguments.operands : arguments.options[given.string_key];
    values.insert(values.end(), given.value.begin(), given.value.end());
  }
  return arguments;
}

void check_counts(const Command& command, const Arguments& arguments) {
  const std::size_t given = arguments.operands.size();
  const bool optional = command.operands.empty() || command.operands.starts_with('[');
  const std::size_t most =
      command.operands.find("...") != std::string_view::npos ? given : !command.operands.empty();
  if ((given == 0 && !optional) || given > most) throw InputError("usage", usage(command));
  for (const Option& option : command.options) {
    if (!option.repeats && arguments.all(option.name).size() > 1) {
      throw InputError(fmt::format("--{}", option.name), "is given twice; keep one");
    }
  }
}

}  // namespace

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = options.find(name);
  return found == options.end() ? std::vector<std::string>{} : found->second;
}

std::string Arguments::text(std::string_view name) const {
  const std::vector<std::string> values = all(name);
  if (values.empty()) throw InputError(fmt::format("--{}", name), "is missing; see --help");
  return values.back();
}

int Arguments::integer(std::string_view name, std::optional<int> fallback) const {
  if (!has(name) && fallback) return *fallback;
  const std::string given = text(name);
  int value = 0;
  const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), value);
  if (error != std::errc{} || end != given.data() + given.size() || value < 0) {
    throw InputError(fmt::format("--{}", name),
                     fmt::format("must be a whole number of 0 or more, not \"{}\"", given));
  }
  return value;
}

Arguments read_arguments(const Command& command, const std::vector<std::string>& words) {
  Arguments arguments;
  try {
    arguments = parse(command, words);
  } catch (const po::error& error) {
    throw InputError(fmt::format("{}; see {} --help", error.what(), invocation(command)));
  }
  if (!arguments.has("help")) check_counts(command, arguments);
  return arguments;
}

int run_command(const Command& command, const std::vector<std::string>& words) {
  const Arguments arguments = read_arguments(command, words);
  if (arguments.has("help")) {
    print_help(command);
    return kDone;
  }
  Terminal terminal(arguments.has("json"));
  return command.run(arguments, terminal);
}

int run_main(const std::function<int()>& program) {
  tidy_up_on_signals();
  detail::start_noting_inputs();
  try {
    const int status = program();
    if (std::fflush(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "writing standard output");
    }
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "moesim: %s\n", error.what());
    return dynamic_cast<const InputError*>(&error) ? kBadInput : kFailed;
  }
}

}  // namespace moesim
