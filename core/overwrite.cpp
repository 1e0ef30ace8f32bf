#include "core/overwrite.hpp"

#include <fmt/core.h>

#include <atomic>
#include <map>
#include <mutex>

#include "core/error.hpp"
#include "core/hosted_call.hpp"

namespace moesim::detail {
namespace {

std::atomic<bool> noting_inputs = false;
NotedFiles process_inputs;

NotedFiles& noted_files() { return hosted_call() ? hosted_call()->inputs : process_inputs; }

// Where a write to `path` would land. weakly_canonical() stops following links at the first part
// that does not exist, but a command makes its folders, and may make a link's target, first.
Path destination(const Path& path, int& links_left) {
  std::error_code ignored;  // opening the file reports the cause
  Path reached;
  for (const Path& part : std::filesystem::absolute(path, ignored)) {
    if (part.empty() || part == ".") continue;
    reached = part == ".." ? reached.parent_path() : reached / part;
    if (std::filesystem::is_symlink(reached, ignored) && links_left-- > 0) {
      reached = destination(reached.parent_path() / std::filesystem::read_symlink(reached, ignored),
                            links_left);
    }
  }
  return reached;
}

Path destination(const Path& path) {
  int links_left = 40;  // as Linux follows
  return destination(path, links_left);
}

bool same_destination(const Path& a, const Path& b) {
  std::error_code missing;
  return a == b || std::filesystem::equivalent(a, b, missing);
}

}  // namespace

void start_noting_inputs() { noting_inputs = true; }

void note_input(const Path& file) {
  if (!noting_inputs && !hosted_call()) return;
  NotedFiles& noted = noted_files();
  const std::lock_guard lock(noted.mutex);
  noted.files.insert(file);
}

std::vector<Path> noted_inputs() {
  NotedFiles& noted = noted_files();
  const std::lock_guard lock(noted.mutex);
  return {noted.files.begin(), noted.files.end()};
}

bool same_file(const Path& a, const Path& b) {
  return same_destination(destination(a), destination(b));
}

void refuse_overwrite(const std::vector<Path>& outputs, const std::vector<Path>& inputs) {
  std::map<Path, Path> written;
  for (const Path& output : outputs) {
    if (const auto [other, fresh] = written.try_emplace(destination(output), output); !fresh) {
      throw InputError(output.string(),
                       fmt::format("is the same file as another output, {}; choose another place "
                                   "for one of them",
                                   other->second.string()));
    }
  }
  for (const Path& input : inputs) {
    const Path source = destination(input);
    for (const auto& [place, output] : written) {
      if (!same_destination(source, place)) continue;
      throw InputError(output.string(),
                       fmt::format("would replace the input {}; choose another place to write",
                                   input.lexically_normal().string()));
    }
  }
}

}  // namespace moesim::detail
