#pragma once

#include "calibration/kernels/block_formats.hpp"
#include "calibration/kernels/layer.hpp"

namespace moesim::kernels {

enum class Part { kExperts, kGemm, kAttention, kSmall, kLinks };

// What the user asked for. An empty list, or 0, stands for the default.
struct SweepRequest {
  std::vector<std::string> models;
  int tp = 0;
  int ep = 0;
  std::vector<std::string> dtypes;
  std::vector<std::string> parts;
  std::vector<std::string> methods;
  int max_tokens = 0;
  Seconds limit{280};
};

// A model as one rank holds it: every matrix is cut by `tp`, and the experts spread over `ep`.
struct Subject {
  Model model;
  int tp = 1;
  int ep = 1;

  LayerShape layer(Format format) const { return {model.hidden, model.experts, tp, ep, format}; }
};

struct SweepPlan {
  std::vector<Subject> subjects;
  std::vector<Format> formats;
  std::vector<Part> parts;
  std::vector<ExpertMethod> methods;
  std::vector<int> tokens;
  Seconds limit{};
  std::vector<BlockFormat> block_formats = {};
  Seconds hold{};  // of the load that shows whether a GPU throttles
};

// Leaves out, with a note, what the device cannot run. Throws InputError.
SweepPlan plan_sweep(const SweepRequest& request, const DeviceInfo& device, Warnings& notes);

std::string name_of(Format format);
std::string name_of(ExpertMethod method);

}  // namespace moesim::kernels
