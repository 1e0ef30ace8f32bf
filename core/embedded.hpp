#pragma once

#include <span>
#include <string_view>

namespace moesim {

// A file compiled into the program by moesim_embed (cmake/targets.cmake).
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

}  // namespace moesim
