#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "calibration/kernels/kernel.hpp"
#include "core/error.hpp"
#include "core/units.hpp"

namespace moesim::kernels {

// Too little memory, or a dtype or shape that the device lacks. The sweep says so and goes on.
class CannotMeasure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct DeviceInfo {
  std::string name;
  std::vector<std::pair<std::string, std::string>> versions;
  bool gpu = false;
  Bytes memory;
  Bytes l2_cache;
  int processors = 1;
  bool fp8 = true;
  std::vector<ExpertMethod> methods{ExpertMethod::kLibrary};
  int most_tile_rows = 128;
  std::vector<BlockFormat> block_formats = {};
  int gpus = 1;  // that are visible
};

enum class Launch { kGraph, kEager };

// One transfer among the GPUs of the node. It has no times if it delivered the wrong values.
struct LinkTrial {
  std::string operation;
  std::string network;
  int gpus = 0;
  std::size_t bytes = 0;
  std::vector<Seconds> times;
  Launch launch = Launch::kEager;
  std::optional<int> of_gpu = {};  // if it only tells this GPU's link from the others'
};

using LinkReport = std::function<void(const LinkTrial&)>;
using Memory = std::shared_ptr<void>;

class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // Both are aligned to 256 bytes, and throw CannotMeasure if there is no room.
  virtual Memory allocate(std::size_t bytes) = 0;
  virtual Memory allocate_pinned(std::size_t bytes) { return allocate(bytes); }
  // To or from the host, after all earlier work.
  virtual void transfer(void* to, const void* from, std::size_t bytes) = 0;
  // Sets every bit, which is NaN in each format.
  virtual void poison(void* memory, std::size_t bytes) = 0;

  virtual void run(const Kernel& kernel) = 0;
  // Warms up, and then gives the time of all the kernels, `repeats` times.
  virtual std::vector<Seconds> time(const Kernels& kernels, int repeats, Launch launch) = 0;

  virtual std::optional<double> watts() { return {}; }
  // Why the clock is lowered now, other than by the usual power limit. Any thread may ask.
  virtual std::string slowdown() { return {}; }
  // Another of the node's GPUs, for the calling thread alone.
  virtual std::unique_ptr<Device> open_peer(int /*gpu*/) {
    throw CannotMeasure("there is no other GPU");
  }
  // Reports what it can, and throws CannotMeasure about the rest.
  virtual void measure_links(const LinkReport& /*report*/) {
    throw CannotMeasure("there is no GPU");
  }
};

std::unique_ptr<Device> open_cpu();
// The first visible GPU. Throws CannotMeasure, saying why, if there is none to use.
std::unique_ptr<Device> open_cuda();

// `count` values of any format, as floats.
void widen(const char* from, Format format, int count, float* to);

}  // namespace moesim::kernels
