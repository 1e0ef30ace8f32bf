#pragma once

#include <optional>
#include <string>

#include "core/fields.hpp"

namespace moesim {

enum class DateOrder { kUnknown, kDayFirst, kMonthFirst };

// Empty names are found from the header.
struct TraceColumns {
  std::string time;
  std::string input_tokens;
  std::string output_tokens;
  std::string conversation;
  std::string request_class;
  std::string scored = {};  // never found from the header
};

struct TraceFormat {
  TraceColumns columns;
  double time_unit_s = 0;  // 0: from the header or the values
  DateOrder date_order = DateOrder::kUnknown;
  std::optional<int> block_tokens;
};

void describe(Fields& fields, TraceFormat& format);

}  // namespace moesim
