// The half-written files of this process, listed so that a fatal signal can remove them.
#pragma once

#include "core/files.hpp"

namespace moesim::detail {

// Makes the file, empty, and lists it. Returns 0, or else the errno.
int create_partial_file(const Path& file);
// If it is still there.
void remove_partial_file(const Path& file);

// For a signal handler that goes on to end the process. No partial file can be made afterwards.
void abandon_partial_files();

}  // namespace moesim::detail
