#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/units.hpp"
#include "workloads/traces/format.hpp"

namespace moesim {

// Reads a date with a time of day in its usual spellings. Without a zone it is UTC.
class DateParser {
 public:
  explicit DateParser(DateOrder order) : order_(order) {}

  // Since 1970. While the order is unknown, a date that has two readings is read day first.
  std::optional<Duration> parse(std::string_view text);

  // Settled by the first date that has only one reading.
  DateOrder order() const { return order_; }
  // The first date that had two readings, if any.
  const std::string& doubtful() const { return doubtful_; }

 private:
  std::optional<Duration> parse_minute(const std::string& text, std::string_view whole);

  DateOrder order_;
  std::string doubtful_;
  std::string minute_text_;  // neighbouring rows mostly differ only in their seconds
  std::optional<Duration> minute_;
};

}  // namespace moesim
