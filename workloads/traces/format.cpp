#include "workloads/traces/format.hpp"

#include <array>

namespace moesim {
namespace {

constexpr std::array<Choice<double>, 7> kTimeUnits{{
    {"auto", "From a known header, a name such as time_ms, or the size of a Unix time", 0},
    {"s", "Seconds", 1},
    {"ms", "Milliseconds", 1e-3},
    {"us", "Microseconds", 1e-6},
    {"ns", "Nanoseconds", 1e-9},
    {"min", "Minutes", 60},
    {"days", "Days, as spreadsheets count them", 86400},
}};

constexpr std::array<Choice<DateOrder>, 3> kDateOrders{{
    {"auto", "From a date that can be read only one way", DateOrder::kUnknown},
    {"day_first", "03/04/2024 is the 3rd of April", DateOrder::kDayFirst},
    {"month_first", "03/04/2024 is the 4th of March", DateOrder::kMonthFirst},
}};

constexpr std::array<Choice<TurnPrompts>, 3> kTurnPrompts{{
    {"auto", "New in aiperf's form, unless the turn begins with its session's first block",
     TurnPrompts::kUnknown},
    {"whole", "The whole prompt", TurnPrompts::kWhole},
    {"new", "Only the new tokens; earlier prompts and replies come before them", TurnPrompts::kNew},
}};

}  // namespace

void describe(Fields& fields, TraceColumns& columns) {
  fields.text({"time", "Arrival, as a date and time or a number"}, columns.time);
  fields.text({"input_tokens", "Tokens of the prompt"}, columns.input_tokens);
  fields.text({"output_tokens", "Tokens of the reply"}, columns.output_tokens);
  fields.text({"conversation", "The same for the turns of a conversation"}, columns.conversation);
  fields.text({"class", "The name of one of the workload's classes"}, columns.request_class);
  fields.text({"scored", "0 for a request that loads the system but counts in no latency"},
              columns.scored);
  fields.text({"cached_tokens", "Of the prompt, those that the logged system found in its cache"},
              columns.cached_tokens);
}

void describe(Fields& fields, TraceFormat& format) {
  fields.object(
      {"columns", "The trace's column names; a name such as usage.prompt_tokens reaches into JSON"},
      format.columns);
  fields.choice({"time_unit", "The unit of times that are plain numbers"}, format.time_unit_s,
                kTimeUnits);
  fields.choice({"date_order", "The order of day and month in dates that end with the year"},
                format.date_order, kDateOrders);
  fields.integer({"block_tokens", "Tokens for each of hash_ids; 512, or 16 in a Bailian trace"},
                 format.block_tokens, {1, 1e6});
  fields.text({"model", "Keeps only the rows that name this model"}, format.model);
  fields.choice({"turn_prompts", "What the input of a turn with a delay counts"},
                format.turn_prompts, kTurnPrompts);
}

}  // namespace moesim
