#pragma once

#include <string_view>

namespace moesim {

// Gives `bytes`, as a file, to the reader of that name in readers.cpp. Returns false if it
// refuses them with an InputError.
bool feed_reader(std::string_view reader, std::string_view bytes);

}  // namespace moesim
