#include "tests/support/files.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "core/error.hpp"

namespace moesim {

Path source_path(std::string_view relative) { return Path(MOESIM_SOURCE_DIR) / relative; }

Path binary_path(std::string_view relative) { return Path(MOESIM_BINARY_DIR) / relative; }

Path data_path(std::string_view relative) {
  const char* folder = std::getenv("MOESIM_DATA");
  return (folder != nullptr ? Path(folder) : source_path("../shared/data")) / relative;
}

ScratchFolder::ScratchFolder() {
  std::string name = (std::filesystem::temp_directory_path() / "moesim-XXXXXX").string();
  ensure(mkdtemp(name.data()) != nullptr, "no temporary folder");
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path ScratchFolder::write(std::string_view name, std::string_view text) const {
  write_file(path_ / name, text);
  return path_ / name;
}

std::string input_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  ADD_FAILURE() << "the input was accepted";
  return {};
}

ProgramRun run_program(std::string_view program, const std::vector<std::string>& arguments) {
  const ScratchFolder folder;
  const Path out = folder.path() / "out";
  const Path err = folder.path() / "err";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, 0600);

  std::vector<std::string> words{binary_path(program).string()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();

  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  ensure(error == 0, "the program under test is not built");
  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(out), read_file(err)};
}

}  // namespace moesim
