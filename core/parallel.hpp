#pragma once

#include <cstddef>
#include <functional>

namespace moesim {

// Calls `work` once for each index below `count`, on all cores and in no set order. An exception
// stops the rest and is passed on.
void for_each_index(std::size_t count, const std::function<void(std::size_t)>& work);

// Told the share of some work that is done, from any thread but never from two at once.
using Progress = std::function<void(double share)>;

void for_each_index(std::size_t count, const std::function<void(std::size_t)>& work,
                    const Progress& progress);

}  // namespace moesim
