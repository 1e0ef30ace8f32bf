// What the names and cells of a trace's columns say about its times.
#pragma once

#include "core/units.hpp"
#include "workloads/traces/records.hpp"

namespace moesim::detail {

// Those that a column of arrival times may have, the likeliest first.
const std::vector<std::string>& arrival_column_names();

// As in "time_ms", "Arrival (seconds)" or "arrivalTimeNs".
std::optional<Seconds> unit_in_name(std::string_view name);

std::optional<Column> find_date_column(const Records& records);

// Such as "13:45:00.25" or "1:45 PM", with no date.
bool is_clock_time(std::string_view text);

// A date without the midnight that spreadsheets add to it.
std::string day_of(std::string_view date);

}  // namespace moesim::detail
