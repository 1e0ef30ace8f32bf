// What a node's GPUs say of each other, with no healthy node to compare them with.
#pragma once

#include "calibration/importers/measurements.hpp"

namespace moesim::detail {

// The least value of a figure over the GPUs, whose slowest sets the pace of a step.
std::optional<double> slowest_of(const DeviceReport& device, const std::string& figure);

// The slowest GPU's rate of peer copies over the median GPU's; absent unless it is far lower.
std::optional<double> slowest_link_share(const DeviceReport& device);

// A sentence for each GPU that is throttled, or unlike the rest.
Warnings sick_gpus(const DeviceReport& device);

}  // namespace moesim::detail
