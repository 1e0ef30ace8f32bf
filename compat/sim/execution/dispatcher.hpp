// Deprecated: Dispatcher is now RequestRouter.
#pragma once

#include "sim/execution/request_router.hpp"
#include "sim/scheduling/gatherer.hpp"
