#include <algorithm>
#include <numeric>

#include "calibration/kernels/stages/reference.hpp"

namespace moesim::kernels {
namespace {

void add_row(std::vector<double>& sum, const std::vector<double>& row, double weight) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += weight * row[i];
}

}  // namespace

Stage stage(std::string name, const Copy& call) {
  return row_stage(std::move(name), {call}, call.output,
                   [call](Device& device, int row) { return fetch_row(device, call.input, row); });
}

Stage stage(std::string name, const GatherRows& call) {
  return row_stage(std::move(name), {call}, call.output, [call](Device& device, int row) {
    if (call.order != nullptr) row = fetch(device, call.order + row, 1)[0] / call.top_k;
    return fetch_row(device, call.input, row);
  });
}

Stage stage(std::string name, const Combine& call) {
  return row_stage(std::move(name), {call}, call.output, [call](Device& device, int token) {
    std::vector<double> sum(call.output.columns);
    const std::vector<int> rows = fetch(device, call.row_of + token * call.top_k, call.top_k);
    const std::vector<float> gates = fetch(device, call.gates + token * call.top_k, call.top_k);
    for (int slot = 0; slot < call.top_k; ++slot) {
      if (rows[slot] != kNone) add_row(sum, fetch_row(device, call.rows, rows[slot]), gates[slot]);
    }
    for (const Tensor& other : {call.shared, call.residual}) {
      if (other.data != nullptr) add_row(sum, fetch_row(device, other, token), 1);
    }
    return sum;
  });
}

Stage stage(std::string name, const Activate& call) {
  return row_stage(std::move(name), {call}, call.output, [call](Device& device, int row) {
    std::vector<double> values = fetch_row(device, call.input, row);
    const int width = call.output.columns;
    for (int i = 0; i < width; ++i) values[i] *= values[width + i] / (1 + std::exp(-values[i]));
    values.resize(width);
    return values;
  });
}

Stage stage(std::string name, const RmsNorm& call) {
  return row_stage(std::move(name), {call}, call.output, [call](Device& device, int row) {
    std::vector<double> values = fetch_row(device, call.input, row);
    const std::vector<double> weights = fetch_row(device, call.weight, 0);
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    const double size = std::sqrt(squares / call.input.columns + RmsNorm::kEpsilon);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] *= weights[i] / size;
    return values;
  });
}

Stage stage(std::string name, const Rotate& call) {
  return row_stage(std::move(name), {call}, call.output, [call](Device& device, int token) {
    std::vector<double> values = fetch_row(device, call.input, token);
    const std::vector<double> turns = fetch_row(device, call.turns, token);
    for (std::size_t i = 0; i < values.size(); i += 2) {
      const double cosine = turns[i % turns.size()];
      const double sine = turns[i % turns.size() + 1];
      const double x = values[i];
      values[i] = x * cosine - values[i + 1] * sine;
      values[i + 1] = x * sine + values[i + 1] * cosine;
    }
    return values;
  });
}

Stage stage(std::string name, const AugmentInput& call) {
  return row_stage(std::move(name), {call}, call.output, [call](Device& device, int token) {
    std::vector<double> mean(call.input.columns);
    const int first = std::max(0, token - AugmentInput::kHistory);
    for (int earlier = first; earlier < token; ++earlier) {
      add_row(mean, fetch_row(device, call.input, earlier), 1.0 / (token - first));
    }
    const int expert = fetch(device, call.last_expert + token, 1)[0];
    std::vector<double> all = fetch_row(device, call.input, token);
    for (const std::vector<double>& part :
         {fetch_row(device, call.expert_embeddings, expert),
          fetch_row(device, call.position_embeddings, token), mean}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  });
}

Stage stage(std::string name, const PickToken& call) {
  const auto error = [call](Device& device) {
    for (const int row : sample_of(call.logits.rows)) {
      const std::vector<double> logits = fetch_row(device, call.logits, row);
      const auto best = std::ranges::max_element(logits) - logits.begin();
      if (fetch(device, call.picks + row, 1)[0] != best) return kWrong;
    }
    return 0.0;
  };
  return {std::move(name), {call}, {as_output(call.picks, call.logits.rows)}, error};
}

}  // namespace moesim::kernels
