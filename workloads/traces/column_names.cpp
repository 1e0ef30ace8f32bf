#include "workloads/traces/column_names.hpp"

namespace moesim::detail {
namespace {

// The names that Azure, BurstGPT, Mooncake, Bailian, Vidur and OpenAI-style logs use.
constexpr std::string_view kArrivalStems[] = {"timestamp", "arrived_at", "arrival_time",
                                              "arrival",   "start_time", "created_at",
                                              "created",   "time",       "datetime"};

struct UnitWord {
  std::string_view word;
  double seconds;
};

constexpr UnitWord kUnitWords[] = {{"s", 1},
                                   {"sec", 1},
                                   {"secs", 1},
                                   {"seconds", 1},
                                   {"ms", 1e-3},
                                   {"msec", 1e-3},
                                   {"millis", 1e-3},
                                   {"milliseconds", 1e-3},
                                   {"us", 1e-6},
                                   {"\u00B5s", 1e-6},
                                   {"usec", 1e-6},
                                   {"micros", 1e-6},
                                   {"microseconds", 1e-6},
                                   {"ns", 1e-9},
                                   {"nanos", 1e-9},
                                   {"nanoseconds", 1e-9}};

}  // namespace

const std::vector<std::string>& arrival_column_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all(std::begin(kArrivalStems), std::end(kArrivalStems));
    for (const std::string_view stem : kArrivalStems) {
      for (const UnitWord& unit : kUnitWords) all.emplace_back(stem).append("_").append(unit.word);
    }
    return all;
  }();
  return names;
}

std::optional<Seconds> unit_in_name(std::string_view name) {
  const std::string letters = folded(name);
  const std::string last_word = folded(name.substr(name.find_last_of("_ ([") + 1));
  for (const UnitWord& unit : kUnitWords) {
    if (last_word == unit.word) return Seconds{unit.seconds};
    if (unit.word == "s") continue;  // "timestamps" is a plural
    for (const std::string_view stem : kArrivalStems) {
      if (letters == folded(stem).append(unit.word)) return Seconds{unit.seconds};
    }
  }
  return {};
}

std::optional<Column> find_date_column(const Records& records) {
  for (const std::string_view name : {"date", "arrival_date", "start_date", "day"}) {
    if (const std::optional<Column> column = records.find(name)) return column;
  }
  return {};
}

bool is_clock_time(std::string_view text) {
  const std::size_t colon = text.find_first_not_of("0123456789");
  return (colon == 1 || colon == 2) && text[colon] == ':';
}

std::string day_of(std::string_view date) {
  for (const std::string_view midnight : {" 00:00:00", "T00:00:00", " 00:00", " 0:00"}) {
    if (date.ends_with(midnight)) date.remove_suffix(midnight.size());
  }
  return std::string(date);
}

}  // namespace moesim::detail
