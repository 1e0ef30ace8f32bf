// Text that was saved from a terminal, or copied from a web page.
#pragma once

#include <string>
#include <string_view>

namespace moesim::detail {

// As a reader sees it: without colour codes and zero-width marks, and with plain spaces.
std::string as_displayed(std::string_view line);

}  // namespace moesim::detail
