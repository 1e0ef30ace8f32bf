#pragma once

#include <optional>
#include <string>

#include "core/fields.hpp"

namespace moesim {

enum class DateOrder { kUnknown, kDayFirst, kMonthFirst };

// What the prompt of a turn with a delay gives: all of it, or what is added to the history.
enum class TurnPrompts { kUnknown, kWhole, kNew };

// Empty names are found from the header.
struct TraceColumns {
  std::string time;
  std::string input_tokens;
  std::string output_tokens;
  std::string conversation;
  std::string request_class;
  std::string scored = {};  // never found from the header
  std::string cached_tokens = {};
};

struct TraceFormat {
  TraceColumns columns;
  double time_unit_s = 0;  // 0: from the header or the values
  DateOrder date_order = DateOrder::kUnknown;
  std::optional<int> block_tokens;
  std::string model = {};  // empty: the rows of every model
  TurnPrompts turn_prompts = TurnPrompts::kUnknown;
};

void describe(Fields& fields, TraceFormat& format);

}  // namespace moesim
