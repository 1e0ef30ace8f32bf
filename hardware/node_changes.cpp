#include "hardware/node_changes.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "hardware/cluster.hpp"

namespace moesim::detail {
namespace {

// A bad node is left for its reader to refuse, at the right key.
std::optional<Node> readable_node(const Json& node, const Place& place) {
  try {
    return from_json<Node>(node, place);
  } catch (const InputError&) {
    return {};
  }
}

std::optional<Node> catalog_node_with(const Gpu& gpu) {
  const Catalog catalog = node_catalog();
  for (const std::string_view name : catalog.names()) {
    if (auto node = catalog.load<Node>(name); node.gpu.name == gpu.name) return node;
  }
  return {};
}

// The node whose price says most about that of `changed`.
std::optional<Node> priced_like(const Node& changed, const Node& old) {
  if (changed.gpu.name == old.gpu.name) return old;
  if (std::optional<Node> listed = catalog_node_with(changed.gpu)) return listed;
  const bool variant = !old.gpu.source.empty() && changed.gpu.source == old.gpu.source;
  return variant ? std::optional(old) : std::nullopt;
}

Json estimated_price(const Node& like, int gpus) {
  return {
      {"usd", like.price.usd * gpus / like.gpus},
      {"date", like.price.date},
      {"source", fmt::format("For each GPU, that of a node with {} {}", like.gpus, like.gpu.name)},
      {"estimate", true}};
}

}  // namespace

void revise_node(Json& base, const Json& changes, const Place& place) {
  if (!base.is_object()) return;
  const auto price = changes.find("price");
  const bool priced = price != changes.end() && (!price->is_object() || price->contains("usd"));
  if (priced) base.erase("price");  // with its date and source
  if (!changes.contains("gpu") && !changes.contains("gpus")) return;

  Json merged = base;
  overlay(merged, changes);
  const std::optional<Node> old = readable_node(base, place);
  const std::optional<Node> changed = readable_node(merged, place);
  if (!old || !changed) return;
  if (old->hosts > 1 && !changes.contains("hosts")) {  // a part of a rack has fewer trays
    base["hosts"] = ceil_div(changed->gpus, old->host_gpus());
  }
  const bool same_gpu = changed->gpu.name == old->gpu.name;
  if (!same_gpu && node_catalog().contains(old->name))
    base["name"] = fmt::format("{} with {}", old->name, changed->gpu.name);
  if (priced || (same_gpu && changed->gpus == old->gpus)) return;
  base.erase("price");
  if (const std::optional<Node> like = priced_like(*changed, *old))
    base["price"] = estimated_price(*like, changed->gpus);
}

std::string gpu_name_in(Json node, Place place) {
  try {
    node_catalog()(node, place);
    return from_json<Node>(node, place).gpu.name;
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace moesim::detail
