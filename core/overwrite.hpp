// Keeps a program from writing over the files that it was given.
#pragma once

#include <vector>

#include "core/files.hpp"

namespace moesim::detail {

// From this call on, open_input() notes each file. That finds the inputs which other inputs name:
// a base's base, a node's GPU, a profile's engine costs.
void start_noting_inputs();
void note_input(const Path& file);
std::vector<Path> noted_inputs();

// Whether both lead to one file, through symbolic or hard links too. Neither need exist yet.
bool same_file(const Path& a, const Path& b);

// Throws InputError if an output is one of the inputs, or is the same file as another output.
void refuse_overwrite(const std::vector<Path>& outputs,
                      const std::vector<Path>& inputs = noted_inputs());

}  // namespace moesim::detail
