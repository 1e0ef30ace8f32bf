// Deprecated: the step of a vision model is a graph (sim/step/graph.hpp) that RoutedStep runs.
#pragma once

#include <utility>

#include "hardware/conv_times.hpp"
#include "sim/execution/routed_step.hpp"

namespace moesim {

class [[deprecated("simulate() builds its own steps")]] VisionStep final
    : public detail::RoutedStep{
      public : VisionStep(const StageSite& site, const VisionModel& vision, ExpertStages stages,
                          Histogram& experts_per_image, Warnings& warnings) :
          RoutedStep(site, detail::vision_graph(vision, *site.pool), std::move(stages),
                     &experts_per_image, warnings){}
    };

}  // namespace moesim
