#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace moesim {

using Path = std::filesystem::path;

// Throws InputError if the file cannot be read.
std::ifstream open_input(const Path& path);
std::string read_file(const Path& path);

// A file that appears whole or not at all: it is written beside its place, and commit() moves it
// there. A failed write, such as to a full disk, throws.
class OutputFile {
 public:
  explicit OutputFile(Path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view text);
  void commit();

 private:
  void require_written() const;

  Path path_;
  Path partial_;
  std::ofstream stream_;
};

void write_file(const Path& path, std::string_view text);
// With its parents. Throws InputError if it cannot be made.
void create_folder(const Path& path);

// A user's name for something, cut down to what is safe in a file's name.
std::string file_name_for(std::string_view name);

}  // namespace moesim
