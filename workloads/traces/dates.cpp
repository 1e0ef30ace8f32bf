#include "workloads/traces/dates.hpp"

#define ONLY_C_LOCALE 1
#include <date/date.h>

#include <algorithm>
#include <sstream>

#include "core/lines.hpp"

namespace moesim {
namespace {

using DayFormats = std::initializer_list<const char*>;

std::optional<Duration> parse_as(const std::string& text, const std::string& format) {
  std::istringstream stream(text);
  date::sys_seconds time;
  std::string rest;
  if (!date::from_stream(stream, format.c_str(), time) || stream >> rest) return {};
  const date::year year = date::year_month_day(date::floor<date::days>(time)).year();
  if (year < date::year(1970) || year > date::year(2200)) return {};
  return time.time_since_epoch();
}

std::optional<Duration> parse_any(const std::string& text, DayFormats days) {
  for (const std::string day : days) {
    for (const char* clock : {" %H:%M", "T%H:%M", ", %H:%M", " %I:%M %p", ", %I:%M %p"}) {
      for (const char* zone : {"", " %Ez", " %z", " Z", " UTC", " GMT"}) {
        if (const auto time = parse_as(text, day + clock + zone)) return time;
      }
    }
  }
  return {};
}

}  // namespace

std::optional<Duration> DateParser::parse_minute(const std::string& text, std::string_view whole) {
  if (const auto time =
          parse_any(text, {"%F", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y",
                           "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y"})) {
    return time;
  }
  const auto day_first = parse_any(text, {"%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"});
  const auto month_first = parse_any(text, {"%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"});
  if (order_ == DateOrder::kUnknown && day_first != month_first) {
    if (!month_first) order_ = DateOrder::kDayFirst;
    if (!day_first) order_ = DateOrder::kMonthFirst;
    if (day_first && month_first && doubtful_.empty()) doubtful_ = whole;
  }
  return order_ == DateOrder::kMonthFirst ? month_first : day_first;
}

std::optional<Duration> DateParser::parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos || text.size() > 100) return {};
  const std::size_t start = std::min(colon + 3, text.size());
  std::size_t end = start;
  std::optional<double> seconds = 0;
  if (text.substr(start).starts_with(':')) {
    end = std::min(text.find_first_not_of("0123456789.,", start + 1), text.size());
    std::string digits(text.substr(start + 1, end - start - 1));
    std::ranges::replace(digits, ',', '.');
    seconds = parse_number(digits);
  }
  const std::string_view before = text.substr(0, start);
  const std::string_view after = text.substr(end);
  if (minute_text_.size() != before.size() + after.size() || !minute_text_.starts_with(before) ||
      !minute_text_.ends_with(after)) {
    minute_text_.assign(before).append(after);
    minute_ = parse_minute(minute_text_, text);
  }
  if (!minute_ || !seconds || *seconds >= 61) return {};
  return *minute_ + std::chrono::round<Duration>(Seconds{*seconds});
}

}  // namespace moesim
