// What a cluster is built from: GPUs, nodes and the fabric, with their prices and catalogs.
#pragma once

#include <array>
#include <string>

#include "core/catalog.hpp"
#include "models/dtype.hpp"

namespace moesim {

struct Price {
  double usd = 0;
  std::string date;
  std::string source;
  bool estimate = false;
};

struct Gpu {
  std::string name;
  std::string source;
  std::string kin;  // see profile_fallback()
  double memory_gb = 0;
  double memory_gb_per_s = 0;
  double bf16_tflops = 0;
  double fp8_tflops = 0;
  double fp4_tflops = 0;
  double idle_w = 0;
  double busy_w = 0;
  double max_w = 0;
  double l2_mb = 0;
  // "ampere", "ada", "hopper", "blackwell", "blackwell-sm120", "cdna3" or "cdna4"; empty if
  // unknown.
  std::string architecture;
  double int8_tops = 0;

  bool from_amd() const { return architecture.starts_with("cdna"); }
  // The built-in GPU to borrow timings from first.
  const std::string& profile_fallback() const { return kin; }
  Bytes memory() const { return gigabytes(memory_gb); }  // as the driver reports it
  Bandwidth memory_bandwidth() const { return gb_per_s(memory_gb_per_s); }
  FlopRate peak(Dtype weights) const;  // dense; 16-bit where the GPU has no units for the dtype
};

// How a node's GPUs are joined. AMD's Infinity Fabric counts as NVLink.
enum class Nvlink { kSwitch, kBridge, kNone, kMesh };

// Unless a catalog entry gives a source, the defaults are assumptions for an HGX server.
struct Node {
  std::string name;
  Gpu gpu;
  int gpus = 8;
  Nvlink nvlink = Nvlink::kSwitch;
  double nvlink_gb_per_s = 450;
  double nvlink_latency_us = 0.7;
  double pcie_gb_per_s = 64;
  double pcie_latency_us = 0.5;
  int nics = 0;
  double host_gb_per_s = 400;
  double ssd_gb_per_s = 25;
  double host_w = 2000;
  Price price;
  int hosts = 1;          // operating systems: an NVL72 rack is one node of 18
  std::string fabric;     // the catalog's fabric that its NICs are for; empty: ib-ndr
  double host_max_w = 0;  // rated, with fans at full speed; 0: host_w

  int host_gpus() const { return (gpus + hosts - 1) / hosts; }  // under one operating system
  int nic_count() const { return nics > 0 ? nics : gpus; }
  int gpus_per_domain() const;
};

// What carries a group's traffic. Each has its own collective timings.
enum class Transport { kNvlink, kInfiniband, kEfa, kPcie };

inline constexpr std::array<Choice<Transport>, 4> kTransports{{
    {"nvlink", "Inside one node", Transport::kNvlink},
    {"infiniband", "InfiniBand or RoCE", Transport::kInfiniband},
    {"efa", "Amazon's Elastic Fabric Adapter", Transport::kEfa},
    {"pcie", "Inside a node without NVLink", Transport::kPcie},
}};

struct Fabric {
  std::string name;
  Transport transport = Transport::kInfiniband;
  double gbit_per_s = 400;
  double latency_us = 1.5;
  int switch_ports = 64;
  bool rails = true;
  double oversubscription = 1;
  double switch_w = 1000;
  Price nic_price;
  Price switch_price;
  Price cable_price;

  Bandwidth bandwidth() const { return gb_per_s(gbit_per_s / 8); }
};

// Memory that is set aside for offloaded KV. It comes from the deployment, and is in no catalog.
struct KvStorage {
  double host_gb = 0;  // on each node
  double ssd_gb = 0;
  double store_gb = 0;  // in all, somewhere on the fabric
  double store_gb_per_s = 0;
};

// Nodes of one type on one fabric. GPUs are numbered node by node.
struct Cluster {
  Node node;
  int nodes = 1;
  Fabric fabric;
  KvStorage kv_storage = {};

  int gpus() const { return node.gpus * nodes; }
};

void describe(Fields& fields, Price& price);
// A price may be given as a bare number of dollars.
void describe_price(Fields& fields, Key key, Price& price);
void describe(Fields& fields, Gpu& gpu);
void describe(Fields& fields, Node& node);
void describe(Fields& fields, Fabric& fabric);
void describe(Fields& fields, Cluster& cluster);

Catalog gpu_catalog();
Catalog node_catalog();
Catalog fabric_catalog();

}  // namespace moesim
