// Turns one row of a table of serving runs into a scenario. docs/accuracy.md lists the columns.
#pragma once

#include <string>
#include <vector>

#include "core/csv.hpp"
#include "core/error.hpp"
#include "core/json.hpp"

namespace moesim::detail {

struct RowReading {
  std::vector<std::string> unread_columns;  // of those that the row fills
  Warnings assumptions;
};

// Of the reader's current row.
Json row_document(const CsvReader& row, RowReading& reading);

}  // namespace moesim::detail
