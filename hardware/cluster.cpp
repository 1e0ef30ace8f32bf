#include "hardware/cluster.hpp"

#include <algorithm>

#include "hardware/node_changes.hpp"

namespace moesim {

std::span<const EmbeddedFile> builtin_gpus();
std::span<const EmbeddedFile> builtin_nodes();
std::span<const EmbeddedFile> builtin_fabrics();

namespace {

constexpr std::array<Choice<Nvlink>, 4> kNvlinks{{
    {"switch", "Every GPU of the node reaches every other", Nvlink::kSwitch},
    {"bridge", "GPUs are joined in pairs; the pairs talk over PCIe", Nvlink::kBridge},
    {"none", "GPUs talk over PCIe", Nvlink::kNone},
    {"mesh", "Each pair has a link of its own, with an equal share of the rate", Nvlink::kMesh},
}};

constexpr Range kRate{1e-3, 1e7};
constexpr Range kLatencyUs{0, 1e6};
constexpr Range kWatts{0, 1e6};
constexpr int kMaxClusterGpus = 65536;
constexpr int kMaxMeshGpus = 64;

void describe_node_links(Fields& fields, Node& node) {
  fields.choice({"nvlink", "How NVLink joins the GPUs"}, node.nvlink, kNvlinks);
  fields.number({"nvlink_gb_per_s", "For each GPU, one way"}, node.nvlink_gb_per_s, kRate);
  fields.number({"nvlink_latency_us", "From GPU to GPU"}, node.nvlink_latency_us, kLatencyUs);
  fields.number({"pcie_gb_per_s", "For each GPU, one way"}, node.pcie_gb_per_s, kRate);
  fields.number({"pcie_latency_us", "Across one GPU's slot"}, node.pcie_latency_us, kLatencyUs);
  fields.integer({"nics", "Network cards, shared by neighbouring GPUs; 0: one for each GPU"},
                 node.nics, {0, 1024});
  fields.check(node.nics <= node.gpus, "nics", "must be at most the node's gpus");
  fields.number({"host_gb_per_s", "From host memory to all GPUs"}, node.host_gb_per_s, kRate);
  fields.number({"ssd_gb_per_s", "From all local SSDs together"}, node.ssd_gb_per_s, kRate);
}

}  // namespace

// MXFP4 and INT4 weights are widened to meet 16-bit activations. AMD's FP4 units are for MXFP4.
FlopRate Gpu::peak(Dtype weights) const {
  if (weights == Dtype::kFp8 && fp8_tflops > 0) return tflops(fp8_tflops);
  if (weights == Dtype::kNvfp4 && fp4_tflops > 0 && !from_amd()) return tflops(fp4_tflops);
  return tflops(bf16_tflops);
}

int Node::gpus_per_domain() const {
  if (nvlink == Nvlink::kSwitch || nvlink == Nvlink::kMesh) return gpus;
  return nvlink == Nvlink::kBridge ? 2 : 1;
}

void describe(Fields& fields, Price& price) {
  fields.number(required("usd", "US dollars"), price.usd, {0, 1e12});
  fields.text({"date", "When the price held"}, price.date);
  fields.text({"source", "Where it comes from"}, price.source);
  fields.flag({"estimate", "True if it is not a published price"}, price.estimate);
}

void describe_price(Fields& fields, Key key, Price& price) {
  if (fields.reading() && fields.present(key.name, true)) price = {};
  fields.object(key, price, short_for("usd"));
}

void describe(Fields& fields, Gpu& gpu) {
  fields.text(required("name", "Profiles are matched to it"), gpu.name);
  fields.text({"source", "Where the figures come from"}, gpu.source);
  fields.text({"architecture", "Such as hopper or cdna3, which decides the kernels that run"},
              gpu.architecture);
  fields.text({"kin", "Another name for profile_fallback"}, gpu.kin);
  if (fields.present("profile_fallback", false)) {
    fields.text({"profile_fallback", "The built-in GPU to borrow timings from first"}, gpu.kin);
  }
  fields.number(required("memory_gb", "As the driver reports it"), gpu.memory_gb, kRate);
  fields.number(required("memory_gb_per_s", "Peak bandwidth"), gpu.memory_gb_per_s, kRate);
  fields.number(required("bf16_tflops", "Dense peak at 16 bits"), gpu.bf16_tflops, kRate);
  fields.number({"fp8_tflops", "Dense peak; 0 without FP8 units"}, gpu.fp8_tflops, {0, 1e7});
  fields.number({"fp4_tflops", "Dense peak; 0 without FP4 units"}, gpu.fp4_tflops, {0, 1e7});
  fields.number({"int8_tops", "Dense peak; 0 without INT8 units"}, gpu.int8_tops, {0, 1e7});
  fields.number({"idle_w", "Power between steps"}, gpu.idle_w, kWatts);
  fields.number(
      {"busy_w", "Power in steps that mostly read and compute; those that wait draw less"},
      gpu.busy_w, kWatts);
  fields.number({"max_w", "Rated power, which colocation is billed on"}, gpu.max_w, kWatts);
  fields.number({"l2_mb", "Cache size, used only to fit timings taken without a flush"}, gpu.l2_mb,
                {0, 1e5});
}

void describe(Fields& fields, Node& node) {
  fields.text({"name", "For reports"}, node.name);
  fields.object(required("gpu", "A catalog name, a file or an object"), node.gpu,
                gpu_catalog().expander());
  fields.integer({"gpus", "In one node"}, node.gpus, {1, 1024});
  fields.integer(
      {"hosts", "The number of hosts (operating systems) that those GPUs are divided among"},
      node.hosts, {1, 1024});
  describe_node_links(fields, node);
  fields.check(node.nvlink != Nvlink::kMesh || node.gpus <= kMaxMeshGpus, "gpus",
               "must be at most 64 in a mesh");
  fields.text({"fabric", "The catalog's fabric that a cluster of these has by default"},
              node.fabric);
  fields.check(node.fabric.empty() || fabric_catalog().contains(node.fabric), "fabric",
               "must name a fabric of the catalog");
  fields.number({"host_w", "Power of all but the GPUs"}, node.host_w, kWatts);
  fields.number({"host_max_w", "Its rated power, which colocation is billed on; 0: host_w"},
                node.host_max_w, kWatts);
  describe_price(fields, {"price", "The server with its GPUs, without NICs"}, node.price);
}

void describe(Fields& fields, Fabric& fabric) {
  fields.text({"name", "For reports"}, fabric.name);
  fields.choice({"transport", "Which of a profile's collective timings apply"}, fabric.transport,
                std::span(kTransports).subspan(1, 2));
  fields.number({"gbit_per_s", "For each NIC, one way"}, fabric.gbit_per_s, kRate);
  fields.number({"latency_us", "From a NIC or a spine to a leaf"}, fabric.latency_us, kLatencyUs);
  fields.integer({"switch_ports", "On each switch"}, fabric.switch_ports, {2, 4096});
  fields.flag({"rails", "NICs in the same place of each node share a leaf"}, fabric.rails);
  fields.number({"oversubscription", "A leaf's bandwidth to its NICs / that to the spines"},
                fabric.oversubscription, {1, 1000});
  fields.number({"switch_w", "Power of a switch with its optics"}, fabric.switch_w, kWatts);
  describe_price(fields, {"nic_price", "One network card"}, fabric.nic_price);
  describe_price(fields, {"switch_price", "One switch"}, fabric.switch_price);
  describe_price(fields, {"cable_price", "One cable with its optics"}, fabric.cable_price);
}

void describe(Fields& fields, Cluster& cluster) {
  fields.object(required("node", "A catalog name, a file or an object"), cluster.node,
                node_catalog().expander());
  fields.integer({"nodes", "How many"}, cluster.nodes, {1, kMaxClusterGpus});
  fields.check(cluster.gpus() <= kMaxClusterGpus, "nodes", "must give at most 65,536 GPUs");
  if (fields.reading()) {
    const bool given = fields.present("fabric", true);
    const std::string usual = cluster.node.fabric.empty() ? "ib-ndr" : cluster.node.fabric;
    cluster.fabric = given ? Fabric{} : fabric_catalog().load<Fabric>(usual);
  }
  fields.object({"fabric", "The network between nodes; by default the node's, or ib-ndr"},
                cluster.fabric, fabric_catalog().expander());
}

Catalog gpu_catalog() { return {"GPU", builtin_gpus()}; }
Catalog node_catalog() { return {"node", builtin_nodes(), read_json, detail::revise_node}; }
Catalog fabric_catalog() { return {"fabric", builtin_fabrics()}; }

}  // namespace moesim
