#pragma once

#include <string>

#include "core/catalog.hpp"
#include "models/dtype.hpp"

namespace moesim {

struct Gpu {
  std::string name;

  Bytes memory() const;  // as the driver reports it
  Bandwidth memory_bandwidth() const;
  FlopRate peak(Dtype weights) const;  // dense; 16-bit where the GPU has no units for the dtype
};

struct Node {
  std::string name;
  Gpu gpu;
  int gpus = 8;
};

struct Fabric {
  std::string name;
};

// Nodes of one type on one fabric. GPUs are numbered node by node.
struct Cluster {
  Node node;
  int nodes = 1;
  Fabric fabric;

  int gpus() const { return node.gpus * nodes; }
};

void describe(Fields& fields, Gpu& gpu);
void describe(Fields& fields, Node& node);
void describe(Fields& fields, Fabric& fabric);
void describe(Fields& fields, Cluster& cluster);

Catalog gpu_catalog();
Catalog node_catalog();
Catalog fabric_catalog();

}  // namespace moesim
