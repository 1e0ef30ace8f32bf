// Deprecated: Gatherer is now RequestCoalescer.
#pragma once

#include "sim/scheduling/request_coalescer.hpp"
