// Fits of the serving evidence that each leave some runs out.
#pragma once

#include <array>
#include <memory>

#include "calibration/evidence/observations.hpp"

namespace moesim {

enum class HoldOut { kSeries, kFamilies, kModels, kGpus, kLaterReleases };

inline constexpr std::array<Choice<HoldOut>, 5> kHoldOuts{{
    {"series", "Sweeps of one deployment", HoldOut::kSeries},
    {"families", "Each a model, a GPU, an engine and a decode layout", HoldOut::kFamilies},
    {"models", "By their shape", HoldOut::kModels},
    {"gpus", "Types of GPU", HoldOut::kGpus},
    {"quarters", "Each predicted from the releases before it", HoldOut::kLaterReleases},
}};

namespace detail {

struct Fold {
  std::shared_ptr<Evidence> evidence;  // only its groups are filled in
  std::vector<const ObservedRun*> held_out;
};

// Where there are many units they are dealt into 20 folds. Empty if there is only one.
std::vector<Fold> make_folds(const Validation& validation, std::span<const ObservedRun> runs,
                             HoldOut unit);

}  // namespace detail
}  // namespace moesim
