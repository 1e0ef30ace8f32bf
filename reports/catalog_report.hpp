#pragma once

#include <string>

namespace moesim {

// Every built-in name, with one line on what it stands for.
std::string catalog_text();
std::string catalog_json();

}  // namespace moesim
