#include "reports/catalog_report.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "hardware/profile.hpp"
#include "models/sizes.hpp"
#include "sim/scenario/engine_release.hpp"

namespace moesim {
namespace {

struct CatalogEntry {
  std::string name;
  std::string summary;
};

struct CatalogSection {
  std::string_view key;
  std::string_view heading;
  std::vector<CatalogEntry> entries;
};

void describe(Fields& fields, CatalogEntry& entry) {
  fields.text({"name", "As a scenario gives it"}, entry.name);
  fields.text({"summary", "For people to read"}, entry.summary);
}

std::string catalog_line(const Model& model) {
  const ParameterCounts counts = count_parameters(model);
  if (model.vision) {
    return fmt::format("{:.1f}M parameters, vision, {} MoE blocks", counts.total / 1e6,
                       model.layers.size());
  }
  const std::string size = fmt::format("{:.1f}B parameters in {}", counts.total / 1e9,
                                       name_of(kDtypes, weight_dtype(model)));
  if (model.experts.count == 0) return size + ", dense";
  return fmt::format("{}, {:.1f}B active, {} of {} experts", size, counts.active / 1e9,
                     model.experts.top_k, model.experts.count);
}

std::string catalog_line(const Gpu& gpu) {
  return fmt::format("{:.0f} GB at {:g} GB/s, {:g} BF16 TFLOP/s", gpu.memory_gb,
                     gpu.memory_gb_per_s, gpu.bf16_tflops);
}

std::string catalog_line(const Node& node) {
  const std::string links = node.nvlink == Nvlink::kNone
                                ? "no NVLink"
                                : fmt::format("{} among {} at {:g} GB/s",
                                              node.nvlink == Nvlink::kMesh ? "a mesh" : "NVLink",
                                              node.gpus_per_domain(), node.nvlink_gb_per_s);
  return fmt::format("{} x {}, {}, ${:.0f}k ({}{})", node.gpus, node.gpu.name, links,
                     node.price.usd / 1000, node.price.estimate ? "estimate, " : "",
                     node.price.date);
}

std::string catalog_line(const Fabric& fabric) {
  return fmt::format("{:g} Gbit/s a NIC, switches of {} ports", fabric.gbit_per_s,
                     fabric.switch_ports);
}

std::string catalog_line(const EngineCosts& costs) { return "costs " + costs.origin; }

std::string catalog_line(const Profile& profile) {
  int points = 0;
  for (const KernelFit& fit : profile.kernels) points += fit.origin.points;
  for (const CollectiveFit& fit : profile.collectives) points += fit.origin.points;
  return fmt::format("entries for kernels {}, collectives {}; fitted to {} timings",
                     profile.kernels.size(), profile.collectives.size(), points);
}

template <class T>
std::vector<CatalogEntry> catalog_entries(const Catalog& catalog) {
  std::vector<CatalogEntry> entries;
  for (const std::string_view name : catalog.names()) {
    entries.push_back({std::string(name), catalog_line(catalog.load<T>(name))});
  }
  return entries;
}

std::vector<CatalogEntry> release_entries() {
  std::vector<CatalogEntry> entries;
  for (const auto& engine : kEngines) {
    for (const detail::EngineRelease& release : detail::engine_releases(engine.value))
      entries.push_back({release.name(), "from " + release.date});
  }
  return entries;
}

std::vector<CatalogSection> catalog_sections() {
  std::vector<CatalogEntry> engines;
  std::vector<CatalogEntry> older;
  for (CatalogEntry& entry : catalog_entries<EngineCosts>(engine_costs_catalog())) {
    (std::ranges::count(kEngines, entry.name, &Choice<Engine>::name) > 0 ? engines : older)
        .push_back(std::move(entry));
  }
  for (const auto& engine : kEngines) {
    if (std::ranges::count(engines, engine.name, &CatalogEntry::name) > 0) continue;
    engines.push_back(
        {std::string(engine.name),
         "borrows the costs of " + detail::engine_release(engine.value, {}).engine_costs});
  }
  return {{"models", "Models", catalog_entries<Model>(model_catalog())},
          {"gpus", "GPUs", catalog_entries<Gpu>(gpu_catalog())},
          {"nodes", "Nodes", catalog_entries<Node>(node_catalog())},
          {"fabrics", "Fabrics", catalog_entries<Fabric>(fabric_catalog())},
          {"engines", "Engines", engines},
          {"engine_releases", "Engine releases, for engine_version", release_entries()},
          {"engine_costs", "Older releases, for a profile's engine_costs", older},
          {"profiles", "Profiles", catalog_entries<Profile>(profile_catalog())}};
}

}  // namespace

std::string catalog_text() {
  std::string text;
  for (const CatalogSection& section : catalog_sections()) {
    text += fmt::format("{}{}\n", text.empty() ? "" : "\n", section.heading);
    for (const CatalogEntry& entry : section.entries) {
      text += fmt::format("  {:<21}{}\n", entry.name, entry.summary);
    }
  }
  return text;
}

std::string catalog_json() {
  return fields_text([](Fields& fields) {
    for (CatalogSection& section : catalog_sections()) {
      fields.list({section.key, section.heading}, section.entries);
    }
  });
}

}  // namespace moesim
