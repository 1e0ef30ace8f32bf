#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace moesim {

// Quoted where needed, so that a POSIX shell reads it as this one word.
std::string shell_word(std::string_view text);
std::string shell_command(const std::vector<std::string>& words);

}  // namespace moesim
