#include "sim/evidence/traits.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "sim/scenario/engine_release.hpp"

namespace moesim::detail {
namespace {

// Engines change from quarter to quarter, and each change lasts. So a build has a trait for each
// quarter's start between it and the start of 2026, the middle of the published runs. One newer
// than all of them then has the effects of the newest.
void add_dates(int month, Traits& traits) {
  constexpr int kMiddle = 12 * 2026;
  constexpr int kEarliest = 12 * 2025;
  constexpr int kLatest = 12 * 2040;
  const auto add = [&](std::string_view side, int start) {
    traits.push_back(fmt::format("date={}-{}-{:02}", side, start / 12, start % 12 + 1));
  };
  for (int start = kMiddle + 3; start <= std::min(month, kLatest); start += 3) add("since", start);
  for (int start = kMiddle; start > month && start >= kEarliest; start -= 3) add("before", start);
}

// FlashInfer wraps the kernels of TensorRT-LLM, whose WideEP calls CUTLASS's.
std::string kernel_library(std::string_view backend) {
  std::string name;
  for (const unsigned char letter : backend) {
    if (std::isalnum(letter) != 0) name += static_cast<char>(std::tolower(letter));
  }
  if (name.starts_with("flashinfer")) name.erase(0, std::string_view("flashinfer").size());
  return name == "wideep" ? "cutlass" : name;
}

std::string_view cache_kind(const Model& model) {
  if (model.indexer.heads > 0 || model.compressed.ratio > 0) return "sparse";
  if (model.linear.key_heads > 0) return "recurrent";
  return model.attention.latent() ? "latent" : "heads";
}

std::string_view role_of(const Pool& pool) {
  if (pool.phase == Phase::kBoth) return "whole";
  return pool.phase == Phase::kPrefill ? "prefill" : "decode";
}

}  // namespace

std::optional<int> engine_month(const Deployment& deployment) {
  if (deployment.engine_date == kUnknownDate) return {};
  for (const std::string* date : {&deployment.engine_date, &deployment.engine_version}) {
    if (const std::optional<int> month = month_of(*date)) return month;
  }
  return month_of(engine_release(deployment).date);
}

Traits traits_of(const Scenario& scenario, const Pool& pool) {
  const Deployment& deployment = scenario.deployment;
  const Model model = served_model(scenario);
  const Gpu& gpu = scenario.node_of(pool).gpu;
  const bool sparse = model.experts.count > 0;
  Traits traits;
  const auto add = [&](std::string_view kind, std::string_view value) {
    if (!value.empty()) traits.push_back(fmt::format("{}={}", kind, value));
  };
  add("engine", name_of(kEngines, deployment.engine));
  add("vendor", gpu.from_amd() ? "amd" : "nvidia");
  add("generation", gpu.architecture);
  add("gpu", gpu.name);
  add("model", model.family);
  add("format", name_of(kKernelFormats,
                        kernel_format(sparse ? model.precision.experts : model.precision.dense)));
  add("cache", cache_kind(model));
  add("kv", name_of(kKvDtypes, model.precision.kv));
  add("role", role_of(pool));
  add("attention", pool.dp > 1 ? "dp" : "tp");
  if (sparse) {
    add("experts", pool.ep > 1 ? "ep" : "tp");
    add("backend", kernel_library(deployment.moe_backend));
    add("prompts", name_of(kPromptKinds, scenario.workload.prompts));
  }
  if (pool.stage_gpus() > 1) {
    const bool reduces = pool.dp == 1 && !pool.exchanges_tokens();
    add("exchange", reduces ? "all_reduce" : name_of(kAllToAlls, pool.all_to_all));
    add("links", pool.stage_gpus() > scenario.node_of(pool).gpus ? "network" : "node");
  }
  if (deployment.speculative) add("drafts", "yes");
  if (const std::optional<int> month = engine_month(deployment)) {
    add_dates(*month, traits);
  } else {
    add("date", kUnknownDate);
  }
  return traits;
}

std::string_view trait_value(const Traits& traits, std::string_view kind) {
  for (const std::string_view trait : traits) {
    if (trait.substr(0, trait.find('=')) == kind) return trait.substr(kind.size() + 1);
  }
  return {};
}

}  // namespace moesim::detail
