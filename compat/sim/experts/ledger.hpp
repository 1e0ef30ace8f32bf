// Deprecated: RoutingLedger is now ExpertLoadRecorder.
#pragma once

#include "sim/experts/homes.hpp"
#include "sim/experts/load_recorder.hpp"
