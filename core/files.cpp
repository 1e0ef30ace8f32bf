#include "core/files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "core/error.hpp"
#include "core/overwrite.hpp"
#include "core/partial_files.hpp"

namespace moesim {

std::ifstream open_input(const Path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    throw InputError(path.string(), "is a folder; name a file");
  }
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    throw InputError(path.string(),
                     fmt::format("cannot be read ({}); check the path", std::strerror(errno)));
  }
  detail::note_input(path);
  return stream;
}

std::string read_file(const Path& path) {
  constexpr std::size_t kMostBytes = 1 << 30;
  const auto require_small = [&](std::size_t size) {
    if (size > kMostBytes)
      throw InputError(path.string(), "is over 1 GiB, the limit; check that it is the right file");
  };
  std::ifstream input = open_input(path);
  if (std::filesystem::is_regular_file(path)) require_small(std::filesystem::file_size(path));
  std::string text;
  std::array<char, 1 << 14> block{};
  while (const std::size_t size = input.read(block.data(), block.size()).gcount()) {
    require_small(text.append(block.data(), size).size());  // a pipe may never end
  }
  return text;
}

OutputFile::OutputFile(Path path) : path_(std::move(path)) {
  std::error_code ignored;  // opening the file reports the cause
  if (std::filesystem::exists(path_, ignored)) {
    if (!std::filesystem::is_regular_file(path_, ignored)) {
      throw InputError(path_.string(), "is a folder, a pipe or a device; name a file to write");
    }
    if (std::filesystem::is_symlink(path_)) path_ = std::filesystem::canonical(path_);
  }
  partial_ = fmt::format("{}.{}.partial", path_.string(), getpid());
  std::filesystem::create_directories(path_.parent_path(), ignored);
  if (const int error = detail::create_partial_file(partial_); error != 0) {
    throw InputError(path_.string(), fmt::format("cannot be written ({}); choose another place",
                                                 std::strerror(error)));
  }
  // With `in`, a file that a signal has just removed is not made again.
  stream_.open(partial_, std::ios::binary | std::ios::in);
}

OutputFile::~OutputFile() { detail::remove_partial_file(partial_); }

void OutputFile::write(std::string_view text) {
  stream_ << text;
  require_written();
}

void OutputFile::commit() {
  stream_.close();
  require_written();
  std::filesystem::rename(partial_, path_);
}

void OutputFile::require_written() const {
  if (!stream_)
    throw std::system_error(errno, std::generic_category(), "writing " + path_.string());
}

void write_file(const Path& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

void create_folder(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error)
    throw InputError(path.string(),
                     fmt::format("cannot be made ({}); choose another place", error.message()));
}

std::string file_name_for(std::string_view name) {
  constexpr std::size_t kLongest = 100;
  std::string safe(name.substr(0, kLongest));
  for (char& letter : safe) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '-') letter = '_';
  }
  return safe;
}

}  // namespace moesim
