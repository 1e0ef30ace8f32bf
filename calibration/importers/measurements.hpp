#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hardware/kernel_times.hpp"

namespace moesim {

constexpr std::string_view kOwnBackend = detail::kCalibratorBackend;

struct Sample {
  std::string gpu;  // as gpu_name_of gives it; empty if the file does not say
  std::string backend;
  std::string shape;  // what is held out together: everything but the size
  double size = 0;    // tokens, or a collective's bytes
  Seconds time{};
};

namespace detail {

// Another kernel that a timing includes. Its time comes from its own entry.
struct IncludedKernel {
  KernelKey key;
  KernelLoad load;
};

}  // namespace detail

struct KernelSample : Sample {
  KernelKey key;
  KernelLoad load;
  int inputs = 0;  // as in KernelFit
  int outputs = 0;
  std::string routing;  // of a whole MoE layer; empty for other kernels
  std::string library;  // that an expert kernel is from, if the table says
  std::vector<detail::IncludedKernel> included;
  double footprint = 1;  // the memory that its benchmark goes round in / the bytes that it streams
};

struct CollectiveSample : Sample {
  CollectiveKey key;
  int gpus = 0;
  int nodes = 0;
  double gbit_per_s = 0;  // of a NIC; 0 if the file does not say
  // A dispatch or a combine: each rank sends `size` tokens, routed evenly.
  int hidden = 0;
  int experts = 0;
  int top_k = 0;
  Bytes message;          // of a token; 0: FP8 in a dispatch, and BF16 in a combine
  bool from_log = false;  // of nccl-tests, and so of the user's own nodes
};

// From moesim-calibrate's device.csv; the rates are measured, not nominal.
struct DeviceReport {
  Gpu gpu;
  std::vector<std::string> versions;
  // Every figure by its name, such as "copy_gb_per_s"; and those that each GPU has of its own.
  std::map<std::string, double> figures = {};
  std::map<int, std::map<std::string, double>> of_each_gpu = {};
  std::map<int, std::string> slowdowns = {};  // why a GPU lowered its clock, as its driver says
};

// Everything in the files given to `moesim fit`.
struct Measurements {
  std::vector<std::string> files;
  std::vector<KernelSample> kernels;
  std::vector<CollectiveSample> collectives;
  std::optional<DeviceReport> device;
  std::map<std::string, int> unused_rows;  // by reason
  std::vector<Path> paths;                 // of `files`
};

// Recognises each file by its content. A folder stands for the known files in it.
Measurements read_measurements(const std::vector<Path>& paths, Warnings& warnings);

namespace detail {
// Whether read_measurements() would take it.
bool holds_timings(const Path& path);
}  // namespace detail

// "NVIDIA H100 80GB HBM3" is "h100" and "A100-PCIe" is "a100-pcie". Other names keep their words.
std::string gpu_name_of(std::string_view reported);

}  // namespace moesim
