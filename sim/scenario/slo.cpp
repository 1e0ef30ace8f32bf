#include "sim/scenario/slo.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moesim {

const std::vector<SloKey>& slo_keys() {
  static const std::vector<SloKey> keys = [] {
    std::vector<SloKey> all;
    for (const char* latency : {"ttft", "tpot", "itl", "e2e"}) {
      for (const char* statistic : {"mean", "p50", "p95", "p99", "max"}) {
        all.push_back({fmt::format("{}_{}_ms", latency, statistic),
                       fmt::format("Upper limit on latency_ms.{}.{}", latency, statistic)});
      }
    }
    all.push_back({"drop_rate", "Upper limit on routing.drop_rate"});
    all.push_back({"rejected_share", "The share of requests that may go unserved. Default: none"});
    all.push_back({"memory_gb_per_gpu", "Upper limit on the memory used on the fullest GPU"});
    all.push_back(
        {"usd_per_million_output_tokens", "Upper limit on the cost of a million output tokens"});
    all.push_back({"output_tokens_per_s", "Lower limit on the output throughput", true});
    return all;
  }();
  return keys;
}

namespace {

// Gaps between tokens are recorded a step at a time, and so not by class.
void describe_class_limits(Fields& fields, Slo& slo) {
  std::vector<std::string> names;
  for (const auto& [key, limit] : slo.limits) {
    const std::string_view name = detail::limited_class(key);
    if (!name.empty() && std::ranges::count(names, name) == 0) names.emplace_back(name);
  }
  if (!fields.present("classes", !names.empty())) return;
  const auto describe_class = [&](Fields& item, std::size_t index) {
    names.resize(std::max(names.size(), index + 1));
    item.text(required("name", "One of workload.classes"), names[index]);
    item.check(!names[index].empty() && std::ranges::count(names, names[index]) == 1, "name",
               "must name a class that no earlier item does");
    for (const SloKey& key : slo_keys()) {
      if (!key.name.ends_with("_ms") || key.name.starts_with("itl")) continue;
      const std::string own = names[index] + "." + key.name;
      if (item.present(key.name, slo.limits.contains(own)))
        item.number({key.name, "Upper limit on that latency, for this class"}, slo.limits[own]);
    }
  };
  fields.items({"classes", "Limits on the latencies of single classes"}, names.size(),
               describe_class);
}

}  // namespace

void describe(Fields& fields, Slo& slo) {
  for (const SloKey& key : slo_keys()) {
    if (!fields.present(key.name, slo.limits.contains(key.name))) continue;
    const bool share = key.name == "drop_rate" || key.name == "rejected_share";
    fields.number({key.name, key.help}, slo.limits[key.name], share ? kFraction : Range{});
  }
  describe_class_limits(fields, slo);
}

}  // namespace moesim
