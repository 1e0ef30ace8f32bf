// How a user's node differs from a healthy one of its kind. Every entry of a profile is a share of
// the hardware's rates, so scaling those rates scales them all, the borrowed ones too.
#pragma once

#include <array>

#include "hardware/fits.hpp"

namespace moesim {

// Each is the node's speed, or power, over a healthy node's.
struct NodeScales {
  double memory = 1;
  double bf16 = 1;
  double fp8 = 1;
  double fp4 = 1;
  double graph_launch = 1;
  double eager_launch = 1;
  double nvlink = 1;
  double pcie = 1;
  double network = 1;
  double small_messages = 1;
  double idle_power = 1;
  double most_power = 1;

  friend bool operator==(const NodeScales&, const NodeScales&) = default;
};

inline constexpr Range kNodeScaleRange{0.001, 100};

inline constexpr auto kNodeScales = std::to_array<Parameter<NodeScales>>({
    {{"memory", "Memory bandwidth"}, &NodeScales::memory, kNodeScaleRange},
    {{"bf16", "Arithmetic at 16 bits"}, &NodeScales::bf16, kNodeScaleRange},
    {{"fp8", "Arithmetic at 8 bits"}, &NodeScales::fp8, kNodeScaleRange},
    {{"fp4", "Arithmetic at 4 bits"}, &NodeScales::fp4, kNodeScaleRange},
    {{"graph_launch", "The speed of the shortest kernels"},
     &NodeScales::graph_launch,
     kNodeScaleRange},
    {{"eager_launch", "The host's speed at launching kernels"},
     &NodeScales::eager_launch,
     kNodeScaleRange},
    {{"nvlink", "NVLink's rate"}, &NodeScales::nvlink, kNodeScaleRange},
    {{"pcie", "PCIe's rate"}, &NodeScales::pcie, kNodeScaleRange},
    {{"network", "The fabric's rate"}, &NodeScales::network, kNodeScaleRange},
    {{"small_messages", "The speed of the shortest collectives"},
     &NodeScales::small_messages,
     kNodeScaleRange},
    {{"idle_power", "A GPU's idle power"}, &NodeScales::idle_power, kNodeScaleRange},
    {{"most_power", "A GPU's power at full load"}, &NodeScales::most_power, kNodeScaleRange},
});

void describe(Fields& fields, NodeScales& scales);

// With its rates and power scaled. The speeds of launches and of small messages are no rates; they
// are factors on terms of a step.
Cluster as_measured(Cluster cluster, const NodeScales& scales);

}  // namespace moesim
