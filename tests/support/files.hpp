#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.hpp"

namespace moesim {

Path source_path(std::string_view relative);
Path binary_path(std::string_view relative);

// Public measurements and real files are not part of the project (docs/data.md). They are looked
// for in $MOESIM_DATA, or else in ../shared/data.
Path data_path(std::string_view relative = {});

#define SKIP_WITHOUT_DATA()                          \
  if (!std::filesystem::exists(moesim::data_path())) \
  GTEST_SKIP() << "needs the public data set; point MOESIM_DATA at it"

// A folder that lasts as long as the object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const Path& path() const { return path_; }
  Path write(std::string_view name, std::string_view text) const;

 private:
  Path path_;
};

// The message of the InputError that `action` throws; the test fails if it throws none.
std::string input_error(const std::function<void()>& action);

struct ProgramRun {
  int status = 0;
  std::string out;
  std::string err;
};

// Runs a program of the build folder, such as "moesim".
ProgramRun run_program(std::string_view program, const std::vector<std::string>& arguments);

}  // namespace moesim
