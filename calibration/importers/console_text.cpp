#include "calibration/importers/console_text.hpp"

#include <algorithm>
#include <regex>

namespace moesim::detail {

std::string as_displayed(std::string_view line) {
  std::string text(line);
  if (std::ranges::none_of(text, [](unsigned char byte) { return byte == 0x1B || byte > 0x7F; }))
    return text;
  // ECMA-48's control sequences, and the choice of a character set that `tput sgr0` adds.
  static const std::regex invisible("\x1B\\[[0-?]{0,64}[@-~]|\x1B\\(B|\u200B|\uFEFF");
  static const std::regex space("\u00A0|\u2002|\u2003|\u2007|\u2009|\u202F|\u3000");
  return std::regex_replace(std::regex_replace(text, invisible, ""), space, " ");
}

}  // namespace moesim::detail
