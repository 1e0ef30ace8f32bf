#include "calibration/kernels/sweep/sweep.hpp"

#include <algorithm>
#include <bit>

#include "calibration/kernels/sweep/points.hpp"

namespace moesim::kernels {
namespace {

struct Point {
  std::string what;
  int size = 1;
  std::function<void(Workspace&, Recorder&)> measure;
};

using Points = std::vector<Point>;

bool is_coarse(int size) { return std::countr_zero(static_cast<unsigned>(size)) % 2 == 0; }

void add_experts(Points& points, const SweepPlan& plan, const Subject& subject, int tokens) {
  if (subject.model.experts.count == 0) return;
  for (const Format format : plan.formats) {
    for (const Load load : {Load::kBalanced, Load::kSkewed}) {
      points.push_back({fmt::format("{} experts of {}", name_of(format), subject.model.name),
                        tokens, [=, &plan, &subject](Workspace& space, Recorder& recorder) {
                          measure_experts(space, recorder, subject, format, load, tokens,
                                          plan.methods);
                        }});
    }
  }
}

void add_gemms(Points& points, const SweepPlan& plan, const Subject& subject, int tokens) {
  const Model& model = subject.model;
  std::vector<Matrix> matrices = attention_projections(model, Reach::kFull, subject.tp);
  const int width = model.experts.count == 0 ? model.dense_width : model.experts.shared_width;
  for (const Matrix& matrix : ffn_matrices(model, width, subject.tp)) matrices.push_back(matrix);
  for (const Matrix& matrix : matrices) {
    for (const Format format : plan.formats) {
      points.push_back(
          {fmt::format("the {} GEMM {} -> {}", name_of(format), matrix.inputs, matrix.outputs),
           tokens, [=](Workspace& space, Recorder& recorder) {
             measure_gemm(space, recorder, matrix, format, tokens);
           }});
    }
    constexpr int kLeastRows = 4;  // cuBLASLt's block scales need a multiple of this
    for (const BlockFormat format : plan.block_formats) {
      if (tokens % kLeastRows != 0) continue;
      points.push_back(
          {fmt::format("the {} GEMM {} -> {}", name_of(format), matrix.inputs, matrix.outputs),
           tokens, [=](Workspace& space, Recorder& recorder) {
             measure_block_gemm(space, recorder, matrix, format, tokens);
           }});
    }
  }
}

// A batch holds at most 256 requests, and 64 keys for each token of the largest batch.
void add_attention(Points& points, const SweepPlan& plan, const Subject& subject, int requests) {
  const AttentionShape shape = decode_shape(subject.model, subject.tp);
  for (const int length : {128, 1024, 8192}) {
    if (requests > 256 || requests * length > std::max(8192, 64 * plan.tokens.back())) continue;
    points.push_back({"decode attention of " + subject.model.name, requests,
                      [=](Workspace& space, Recorder& recorder) {
                        measure_attention(space, recorder, shape, requests, length);
                      }});
  }
}

void add_small(Points& points, const SweepPlan& plan, const Subject& subject, int tokens) {
  if (!is_coarse(tokens)) return;
  points.push_back({"small kernels of " + subject.model.name, tokens,
                    [=, &subject](Workspace& space, Recorder& recorder) {
                      measure_pointwise(space, recorder, subject, tokens);
                    }});
  if (subject.model.experts.count == 0) return;
  points.push_back({"the router of " + subject.model.name, tokens,
                    [=, &plan, &subject](Workspace& space, Recorder& recorder) {
                      measure_routing(space, recorder, subject, tokens, plan.methods.back());
                    }});
}

// Powers of four come first, so a sweep that runs out of time still spans every size.
Points points_of(const SweepPlan& plan) {
  constexpr std::array kAdders{add_experts, add_gemms, add_attention, add_small};
  Points points;
  for (const Part part : plan.parts) {
    if (part == Part::kLinks) {
      points.push_back({"links between GPUs", 1, [](Workspace& space, Recorder& recorder) {
                          measure_links(space.device(), recorder);
                        }});
      continue;
    }
    for (const Subject& subject : plan.subjects) {
      for (const int tokens : plan.tokens)
        kAdders[static_cast<int>(part)](points, plan, subject, tokens);
    }
  }
  std::stable_partition(points.begin(), points.end(),
                        [&](const Point& point) { return is_coarse(point.size); });
  return points;
}

}  // namespace

SweepSummary run_sweep(Device& device, const SweepPlan& plan, const Path& folder,
                       const Progress& progress) {
  const auto deadline = std::chrono::steady_clock::now() + plan.limit;
  Recorder recorder(folder, device.info().name, progress);
  measure_device(device, recorder, plan);
  const Points points = points_of(plan);
  for (std::size_t i = 0; i < points.size(); ++i) {
    if (std::chrono::steady_clock::now() >= deadline) {
      recorder.note(
          fmt::format("Time ran out with {} of {} points left; raise --seconds to measure them.",
                      points.size() - i, points.size()));
      break;
    }
    recorder.set_done(static_cast<double>(i + 1) / points.size());
    recorder.attempt(points[i].what, [&] {
      Workspace space(device, i);
      points[i].measure(space, recorder);
    });
  }
  return recorder.summary();
}

}  // namespace moesim::kernels
