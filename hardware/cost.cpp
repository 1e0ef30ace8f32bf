#include "hardware/cost.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hardware/topology.hpp"

namespace moesim {
namespace {

constexpr double kHoursPerYear = 365 * 24;

struct Inventory {
  CostItems items;
  int gpus = 0;
  double drawn_kw = 0;
  double rated_kw = 0;
};

void add_nodes(const HardwareUse& use, Inventory& inventory) {
  const Node& node = use.cluster.node;
  const Gpu& gpu = node.gpu;
  const double nodes = static_cast<double>(use.gpus) / node.gpus;
  const double gpu_w = std::min(gpu.idle_w + use.busy_share * (gpu.busy_w - gpu.idle_w),
                                std::max(gpu.max_w, gpu.busy_w));
  inventory.gpus += use.gpus;
  inventory.items.servers += nodes * node.price.usd;
  inventory.drawn_kw += (nodes * node.host_w + use.gpus * gpu_w) / 1000;
  const double rated_host_w = std::max(node.host_max_w, node.host_w);
  inventory.rated_kw += (nodes * rated_host_w + use.gpus * std::max(gpu.max_w, gpu.busy_w)) / 1000;
}

// The fabric is sized for the nodes in use, and their idle GPUs' share of it is not charged.
void add_fabric(const std::vector<HardwareUse>& used, Inventory& inventory) {
  std::vector<Cluster> clusters;
  for (const HardwareUse& use : used) {
    clusters.push_back(use.cluster);
    clusters.back().nodes = ceil_div(use.gpus, use.cluster.node.gpus);
  }
  const Topology topology(clusters);
  const Fabric& fabric = topology.fabric();
  const FabricParts& parts = topology.fabric_parts();
  const double share = static_cast<double>(inventory.gpus) / topology.gpus();
  inventory.items.nics = share * parts.nics * fabric.nic_price.usd;
  inventory.items.switches = share * parts.switches * fabric.switch_price.usd;
  inventory.items.cables = share * parts.cables * fabric.cable_price.usd;
  const double switches_kw = share * parts.switches * fabric.switch_w / 1000;
  inventory.drawn_kw += switches_kw;
  inventory.rated_kw += switches_kw;
}

double capex_of(const CostItems& items) {
  return items.servers + items.nics + items.switches + items.cables + items.storage;
}

CostItems owned_items(const CostSettings& settings, const Inventory& inventory, Bytes weights) {
  const double years = settings.life_years;
  CostItems items = inventory.items;
  items.storage = in_gb(weights) / 1000 * settings.weight_copies * settings.storage_usd_per_tb;
  items.electricity =
      inventory.drawn_kw * settings.pue * years * kHoursPerYear * settings.electricity_usd_per_kwh;
  items.colocation = inventory.rated_kw * years * 12 * settings.colocation_usd_per_kw_month;
  items.operations = capex_of(items) * years * settings.operations_share_per_year;
  return items;
}

}  // namespace

void describe(Fields& fields, CostSettings& settings) {
  constexpr Range kPrice{0, 1e9};
  fields.number({"rent_usd_per_gpu_hour", "Rent, which covers everything; absent: owned"},
                settings.rent_usd_per_gpu_hour, kPrice);
  fields.number({"life_years", "Service life (Amazon's filings, 2025-01)"}, settings.life_years,
                {0.01, 100});
  fields.number({"pue", "Facility power / equipment power (Epoch AI, 2026-04)"}, settings.pue,
                {1, 10});
  fields.number({"electricity_usd_per_kwh", "US industrial average, 2025 (Epoch AI)"},
                settings.electricity_usd_per_kwh, kPrice);
  fields.number({"colocation_usd_per_kw_month", "On rated power (CBRE, North America, 2024-H2)"},
                settings.colocation_usd_per_kw_month, kPrice);
  fields.number({"operations_share_per_year", "Staff, support and spares / capex (assumed)"},
                settings.operations_share_per_year, {0, 10});
  fields.number({"storage_usd_per_tb", "Networked flash (assumed, 2025)"},
                settings.storage_usd_per_tb, kPrice);
  fields.integer({"weight_copies", "Stored copies of the weights, with backups (assumed)"},
                 settings.weight_copies, {0, 1000});
}

void describe(Fields& fields, CostItems& items) {
  fields.number({"servers", "With their GPUs"}, items.servers);
  fields.number({"nics", "None for a single node"}, items.nics);
  fields.number({"switches", "Leaves and spines"}, items.switches);
  fields.number({"cables", "With their optics"}, items.cables);
  fields.number({"storage", "For the weights and their backups"}, items.storage);
  fields.number({"electricity", "From simulated activity, times PUE"}, items.electricity);
  fields.number({"colocation", "On rated power"}, items.colocation);
  fields.number({"operations", "Staff, support and spares"}, items.operations);
  fields.number({"rent", "The only item when rented"}, items.rent);
}

void describe(Fields& fields, Cost& cost) {
  fields.number({"capex_usd", "To buy the hardware in use; 0 when rented"}, cost.capex_usd);
  fields.number({"tco_usd", "Everything, over the service life"}, cost.tco_usd);
  fields.number({"usd_per_hour", "TCO / service life"}, cost.usd_per_hour);
  fields.number({"usd_per_million_output_tokens", "At the run's throughput; 0 if it had none"},
                cost.usd_per_million_output_tokens);
  fields.number({"power_kw", "Mean draw of the equipment, before PUE"}, cost.power_kw);
  fields.number({"rated_kw", "The most that it may draw"}, cost.rated_kw);
  fields.object({"items_usd", "The parts of the TCO"}, cost.items_usd);
}

Cost estimate_cost(const CostSettings& settings, const std::vector<HardwareUse>& used,
                   Bytes weights, double output_tokens_per_s) {
  Inventory inventory;
  for (const HardwareUse& use : used) add_nodes(use, inventory);
  if (inventory.gpus > 0) add_fabric(used, inventory);
  const double hours = settings.life_years * kHoursPerYear;
  const std::optional<double>& rent = settings.rent_usd_per_gpu_hour;
  const CostItems items = rent ? CostItems{.rent = *rent * inventory.gpus * hours}
                               : owned_items(settings, inventory, weights);
  const double tco =
      capex_of(items) + items.electricity + items.colocation + items.operations + items.rent;
  const double millions_per_hour = output_tokens_per_s * 3600 / 1e6;
  const double per_million = millions_per_hour > 0 ? tco / hours / millions_per_hour : 0;
  return {capex_of(items),    tco,  tco / hours, per_million, inventory.drawn_kw,
          inventory.rated_kw, items};
}

void check_prices(const CostSettings& settings, const Cluster& cluster, Warnings& warnings) {
  const Price& price = cluster.node.price;
  if (settings.rent_usd_per_gpu_hour || (price.usd > 0 && !price.estimate)) return;
  warnings.push_back(fmt::format("The price of the node {} is {}; set cluster.node.price.",
                                 cluster.node.name, price.usd > 0 ? "an estimate" : "missing"));
}

}  // namespace moesim
