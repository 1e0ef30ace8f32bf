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
  KvStorage kv;  // of all the nodes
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
  inventory.kv.host_gb += nodes * use.cluster.kv_storage.host_gb;
  inventory.kv.ssd_gb += nodes * use.cluster.kv_storage.ssd_gb;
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
  return items.servers + items.nics + items.switches + items.cables + items.storage +
         items.kv_storage;
}

CostItems owned_items(const CostSettings& settings, const Inventory& inventory, Bytes weights) {
  const double years = settings.life_years;
  CostItems items = inventory.items;
  items.storage = in_gb(weights) / 1000 * settings.weight_copies * settings.storage_usd_per_tb;
  items.kv_storage = kv_storage_usd(settings, inventory.kv);
  items.electricity =
      inventory.drawn_kw * settings.pue * years * kHoursPerYear * settings.electricity_usd_per_kwh;
  items.colocation = inventory.rated_kw * years * 12 * settings.colocation_usd_per_kw_month;
  items.operations = capex_of(items) * years * settings.operations_share_per_year;
  return items;
}

Inventory inventory_of(const std::vector<HardwareUse>& used, double store_gb) {
  constexpr double kMemoryWattsPerGb = 0.1;  // assumed: about 10 W for a DDR5 module of 96 GB
  Inventory inventory{.kv = {.store_gb = store_gb}};
  for (const HardwareUse& use : used) add_nodes(use, inventory);
  if (inventory.gpus > 0) add_fabric(used, inventory);
  const double memory_kw = (inventory.kv.host_gb + store_gb) * kMemoryWattsPerGb / 1000;
  inventory.drawn_kw += memory_kw;
  inventory.rated_kw += memory_kw;
  return inventory;
}

// What is owned, and the rent of the rest for an hour. Owned and reserved nodes are paid for even
// if the deployment leaves them idle.
std::pair<std::vector<HardwareUse>, double> owned_and_rented(const CostSettings& settings,
                                                             std::vector<HardwareUse> used) {
  if (!settings.mix && !settings.rent_usd_per_gpu_hour) return {used, 0};
  const NodeMix mix = settings.mix.value_or(
      NodeMix{.hourly_usd_per_gpu_hour = settings.rent_usd_per_gpu_hour.value_or(0)});
  if (used.empty()) return {};
  const int node_gpus = used.front().cluster.node.gpus;
  double usd = mix.reserved_nodes * node_gpus * mix.reserved_usd_per_gpu_hour;
  for (HardwareUse& use : used) {
    const int base = mix.base_nodes() * node_gpus;
    const double hourly = std::max(0, use.gpus - base) * use.hourly_share;
    usd += hourly * mix.hourly_usd_per_gpu_hour;
    if (base > 0)
      use.busy_share *= use.gpus / (base + hourly);  // the work falls on those that are held
  }
  used.resize(mix.owned_nodes > 0 ? 1 : 0);
  for (HardwareUse& owned : used) owned.gpus = mix.owned_nodes * node_gpus;
  return {used, usd};
}

}  // namespace

void describe(Fields& fields, NodeMix& mix) {
  constexpr Range kPrice{0, 1e9};
  fields.integer({"owned_nodes", "Bought, at the cluster's prices"}, mix.owned_nodes, {0, 65536});
  fields.integer({"reserved_nodes", "Rented day and night"}, mix.reserved_nodes, {0, 65536});
  if (fields.present("reserved_usd_per_gpu_hour", mix.reserved_nodes > 0) ||
      mix.reserved_nodes > 0) {
    fields.number({"reserved_usd_per_gpu_hour", "The rent of the reserved nodes", fields.reading()},
                  mix.reserved_usd_per_gpu_hour, kPrice);
  }
  fields.number(required("hourly_usd_per_gpu_hour", "The rent of any other node, while it is held"),
                mix.hourly_usd_per_gpu_hour, kPrice);
}

void describe(Fields& fields, CostSettings& settings) {
  constexpr Range kPrice{0, 1e9};
  fields.number(
      {"rent_usd_per_gpu_hour", "The rent, which covers all costs. Default: the hardware is owned"},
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
  fields.number(
      {"host_memory_usd_per_gb",
       "The price of memory for offloaded KV (assumed, 2026); 0 if the nodes already have it"},
      settings.host_memory_usd_per_gb, kPrice);
  fields.object({"mix", "Some nodes owned, some reserved, and the rest rented by the hour"},
                settings.mix);
  fields.check(!settings.mix || !settings.rent_usd_per_gpu_hour, "mix",
               "has its own rents; remove rent_usd_per_gpu_hour");
}

void describe(Fields& fields, CostItems& items) {
  fields.number({"servers", "With their GPUs"}, items.servers);
  fields.number({"nics", "None for a single node"}, items.nics);
  fields.number({"switches", "Leaves and spines"}, items.switches);
  fields.number({"cables", "With their optics"}, items.cables);
  fields.number({"storage", "For the weights and their backups"}, items.storage);
  fields.number({"kv_storage", "Host memory, SSDs and a store for offloaded KV"}, items.kv_storage);
  fields.number({"electricity", "From simulated activity, times PUE"}, items.electricity);
  fields.number({"colocation", "On rated power"}, items.colocation);
  fields.number({"operations", "Staff, support and spares"}, items.operations);
  fields.number({"rent", "The rent of the nodes that are not owned"}, items.rent);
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
  const double store_gb = used.empty() ? 0 : used.front().cluster.kv_storage.store_gb;
  const Inventory inventory = inventory_of(used, store_gb);
  const double hours = settings.life_years * kHoursPerYear;
  // Rented nodes come with their memory and SSDs. A store of KV is always bought.
  const auto [owned, rent_usd] = owned_and_rented(settings, used);
  const bool all_owned = !settings.mix && !settings.rent_usd_per_gpu_hour;
  CostItems items = owned_items(settings, all_owned ? inventory : inventory_of(owned, store_gb),
                                all_owned || !owned.empty() ? weights : Bytes{});
  items.rent = rent_usd * hours;
  const double tco =
      capex_of(items) + items.electricity + items.colocation + items.operations + items.rent;
  const double millions_per_hour = output_tokens_per_s * 3600 / 1e6;
  const double per_million = millions_per_hour > 0 ? tco / hours / millions_per_hour : 0;
  return {capex_of(items),    tco,  tco / hours, per_million, inventory.drawn_kw,
          inventory.rated_kw, items};
}

double kv_storage_usd(const CostSettings& settings, const KvStorage& storage) {
  return (storage.host_gb + storage.store_gb) * settings.host_memory_usd_per_gb +
         storage.ssd_gb / 1000 * settings.storage_usd_per_tb;
}

void check_prices(const CostSettings& settings, const Cluster& cluster, Warnings& warnings) {
  const Price& price = cluster.node.price;
  const bool owns = settings.mix ? settings.mix->owned_nodes > 0 : !settings.rent_usd_per_gpu_hour;
  if (!owns || (price.usd > 0 && !price.estimate)) return;
  warnings.push_back(fmt::format("The price of the node {} is {}; set cluster.node.price.",
                                 cluster.node.name, price.usd > 0 ? "an estimate" : "missing"));
}

}  // namespace moesim
