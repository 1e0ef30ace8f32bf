// Deprecated: the step of a transformer is a graph (sim/step/graph.hpp) that RoutedStep runs.
#pragma once

#include <utility>

#include "sim/execution/attention_times.hpp"
#include "sim/execution/routed_step.hpp"
#include "sim/execution/token_times.hpp"

namespace moesim {

class [[deprecated("simulate() builds its own steps")]] LanguageStep final
    : public detail::RoutedStep{
      public : LanguageStep(const StageSite& site, ExpertStages stages, Warnings& warnings) :
          RoutedStep(site, detail::language_graph(*site.scenario, *site.model, *site.pool),
                     std::move(stages), nullptr, warnings){}
    };

}  // namespace moesim
