// The time of a vision model's convolutions.
#pragma once

#include "hardware/cluster.hpp"
#include "hardware/engine_costs.hpp"
#include "hardware/kernel_times.hpp"
#include "models/vision.hpp"

namespace moesim {

// No table times convolutions, so this is a plain roofline, and it says so in `warnings`.
class ConvTimer {
 public:
  ConvTimer(const Gpu& gpu, const EngineCosts& costs, const ConvWork& work, Warnings& warnings);

  Seconds operator()(double images) const {
    return images > 0 ? call_ + image_ * images : Seconds{};
  }
  // Each expert that was chosen runs once, on the images that chose it.
  Seconds operator()(const ExpertWork& work) const {
    return call_ * work.experts + image_ * work.rows;
  }

 private:
  Seconds call_;
  Seconds image_;
};

}  // namespace moesim
