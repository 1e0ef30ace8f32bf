#include "core/lines.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "core/error.hpp"

namespace moesim {

LineReader::LineReader(Path file) : file_(std::move(file)), stream_(nullptr, gzclose) {
  std::error_code ignored;
  if (std::filesystem::is_other(file_, ignored)) {
    throw InputError(
        file_.string(),
        "is a pipe or a device, and moesim reads it more than once; save it as a file");
  }
  open_input(file_);  // says why a file cannot be read
  stream_.reset(gzopen(file_.c_str(), "rb"));
  refill();
  if (buffer_.find('\0') != std::string::npos) {
    throw InputError(file_.string(), "is not UTF-8 text; save it as UTF-8 CSV or JSON Lines");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (buffer_.starts_with(kByteOrderMark)) start_ = kByteOrderMark.size();
}

bool LineReader::refill() {
  constexpr unsigned kChunk = 1 << 16;
  buffer_.erase(0, start_);
  start_ = 0;
  const std::size_t held = buffer_.size();
  if (held > kLongestLine) {
    throw InputError(file_.string(), fmt::format("line {} is over {} MiB long; write one record a "
                                                 "line",
                                                 line_number_ + 1, kLongestLine >> 20));
  }
  buffer_.resize(held + kChunk);
  const int read = gzread(stream_.get(), buffer_.data() + held, kChunk);
  int status = Z_OK;
  gzerror(stream_.get(), &status);
  if (read < 0 || status != Z_OK) {
    throw InputError(file_.string(), "is damaged or cut off; copy or compress it again");
  }
  buffer_.resize(held + read);
  return read > 0;
}

std::optional<std::string_view> LineReader::next() {
  if (start_ == buffer_.size() && !refill()) return {};
  if (after_return_ && buffer_[start_] == '\n') ++start_;
  std::size_t length = 0;
  do {
    const auto line = buffer_.begin() + start_;
    const auto ends_line = [](char letter) { return letter == '\n' || letter == '\r'; };
    length = std::find_if(line + length, buffer_.end(), ends_line) - line;
  } while (start_ + length == buffer_.size() && refill());
  if (start_ == buffer_.size()) return {};

  const std::string_view line(buffer_.data() + start_, length);
  after_return_ = buffer_[start_ + length] == '\r';
  start_ = std::min(start_ + length + 1, buffer_.size());
  ++line_number_;
  return line;
}

std::string LineReader::place() const {
  return fmt::format("{}: line {}", file_.string(), line_number_);
}

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

std::string folded(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0 || letter > 127)
      letters += static_cast<char>(std::tolower(letter));
  }
  // A no-break space is no letter.
  for (auto at = letters.find("\u00A0"); at != std::string::npos; at = letters.find("\u00A0")) {
    letters.erase(at, 2);
  }
  return letters;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(value)) return {};
  return value;
}

}  // namespace moesim
