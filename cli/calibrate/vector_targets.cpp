// Debian ships Highway only as a shared library, which a GPU node may lack. Nothing that is timed
// uses it, so in this program it always chooses the instructions that every CPU has.
#include <hwy/targets.h>

namespace hwy {

std::int64_t SupportedTargets() { return HWY_STATIC_TARGET; }

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

}  // namespace hwy
