#pragma once

#include "calibration/kernels/stages/stage.hpp"
#include "models/model.hpp"

namespace moesim::kernels {

// One MoE layer on the first rank of its group, which holds the first count / ep experts, each
// width / tp wide.
struct LayerShape {
  int hidden = 0;
  Experts experts;
  int tp = 1;
  int ep = 1;
  Format format = Format::kBf16;
  float temperature = 1;
  bool renormalise = true;
  std::optional<Capacity> capacity;

  int held() const { return experts.count / ep; }
  int width() const { return experts.width / tp; }
};

// Throws CannotMeasure unless rows of `size` values are whole 16-byte pieces in every format.
void require_aligned(int size, std::string_view what);

// Weights have unit variance, so this keeps a product's at 1 too.
float scale_for(int inputs);

// The first half of a layer: from the tokens to each expert's rows.
class Routing {
 public:
  Routing(Workspace& space, const LayerShape& shape, int tokens);

  // Each fills the logits. `turn` picks the copy of the weights.
  Stages plain_router(int turn);
  Stages augmented_router(int turn);
  void set_logits(const std::vector<float>& logits);

  // Top-k, the capacity if there is one, and the sort.
  const Stages& choose() const { return choose_; }
  Stage health();

  const Tensor& input() const { return input_; }
  const SelectExperts& selection() const { return selection_; }
  const SortByExpert& sorted() const { return sorted_; }

 private:
  Workspace& space_;
  Tensor input_;
  SelectExperts selection_;
  SortByExpert sorted_;
  Stages choose_;
  std::optional<Rotation> plain_weights_, augmented_weights_;
  AugmentInput augment_;
};

// The second half, sized for the routing that the device last worked out.
class ExpertFfn {
 public:
  ExpertFfn(Workspace& space, const LayerShape& shape, const Routing& routing);

  // Each expert's first row, then the number of rows.
  const std::vector<int>& offsets() const { return offsets_; }
  int active_experts() const;
  Bytes weights_read() const;
  int copies() const { return routed_.gate_up.copies; }

  Stages routed(ExpertMethod method, int turn);
  Stages shared(int turn);  // none, if the model has no shared expert
  // `whole` adds the shared expert and the residual.
  Stage combine(bool whole) const;

  const Tensor& output() const { return output_; }

 private:
  struct Ffn {
    Rotation gate_up, down;
    Tensor inner, output;
    Tensor gathered, gate_and_up;  // where library GEMMs do the work
  };

  Ffn make_ffn(int experts, int width, int rows, Bytes touched);
  Stages by_library(Ffn& ffn, const int* order, const std::vector<int>& offsets, int turn);
  Stages grouped(ExpertMethod method, int turn);

  Workspace& space_;
  LayerShape shape_;
  const Routing& routing_;
  std::vector<int> offsets_;
  Ffn routed_, shared_;
  PlanTiles plan_;
  Tensor quantised_, output_;
};

void extend(Stages& stages, const Stages& more);

}  // namespace moesim::kernels
