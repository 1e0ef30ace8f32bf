// Lays sentences and tables out for a terminal.
#pragma once

#include "reports/html/page.hpp"

namespace moesim::detail {

// Later lines are indented as far as `lead` is long.
std::string wrapped(std::string_view lead, const std::string& words);
std::string bullets(const std::vector<std::string>& items);
// The first column, a layout and the last cell of a short row are set to the left.
std::string table_text(std::string_view title, Table table);

}  // namespace moesim::detail
