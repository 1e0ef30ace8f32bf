#include "calibration/kernels/device.hpp"

namespace moesim::kernels {

std::unique_ptr<Device> open_cuda() {
  throw CannotMeasure(
      "this program was built without CUDA; put nvcc on the PATH, remove build/ and build again");
}

}  // namespace moesim::kernels
