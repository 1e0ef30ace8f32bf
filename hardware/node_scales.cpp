#include "hardware/node_scales.hpp"

#include <algorithm>

namespace moesim {

void describe(Fields& fields, NodeScales& scales) {
  for (const auto& [key, member, range] : kNodeScales) fields.number(key, scales.*member, range);
}

// A lower power limit cuts off the highest draw, and leaves lighter work as it is.
Cluster as_measured(Cluster cluster, const NodeScales& scales) {
  Gpu& gpu = cluster.node.gpu;
  gpu.memory_gb_per_s *= scales.memory;
  gpu.bf16_tflops *= scales.bf16;
  gpu.fp8_tflops *= scales.fp8;
  gpu.int8_tops *= scales.fp8;
  gpu.fp4_tflops *= scales.fp4;
  gpu.idle_w *= scales.idle_power;
  if (scales.most_power != 1) {
    gpu.max_w = std::max(gpu.max_w, gpu.busy_w) * scales.most_power;
    gpu.busy_w = std::min(gpu.busy_w * std::max(1.0, scales.most_power), gpu.max_w);
  }
  cluster.node.nvlink_gb_per_s *= scales.nvlink;
  cluster.node.pcie_gb_per_s *= scales.pcie;
  cluster.fabric.gbit_per_s *= scales.network;
  return cluster;
}

}  // namespace moesim
