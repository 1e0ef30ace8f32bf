// Deprecated: these checks are now in consistency.hpp, under the same names.
#pragma once

#include "sim/scenario/consistency.hpp"
