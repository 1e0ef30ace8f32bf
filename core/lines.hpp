#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/files.hpp"

struct gzFile_s;

namespace moesim {

// Streams the lines of a UTF-8 text file, plain or gzipped, whatever ends them.
class LineReader {
 public:
  static constexpr std::size_t kLongestLine = std::size_t{256} << 20;

  explicit LineReader(Path file);

  // Valid until the next call.
  std::optional<std::string_view> next();

  const Path& file() const { return file_; }
  // Of the last line given; the first is 1.
  std::int64_t line_number() const { return line_number_; }
  // "file: line N", to start an error message.
  std::string place() const;

 private:
  bool refill();

  Path file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
  std::string buffer_;
  std::size_t start_ = 0;  // of the unread part of the buffer
  bool after_return_ = false;
  std::int64_t line_number_ = 0;
};

std::string_view trimmed(std::string_view text);

// Only the letters and digits, in lower case, so that "Request tokens" is "request_tokens".
std::string folded(std::string_view name);

// The whole text as a finite number, if it is one.
std::optional<double> parse_number(std::string_view text);

}  // namespace moesim
