#include "reports/fleet_tables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "reports/wording.hpp"

namespace moesim::detail {

Table class_table(const Result& result) {
  Table table{{"Class", "Completed", "TTFT P95", "TPOT P95", "Whole reply P95", "Within SLO"}};
  for (const GroupResult& each : result.classes) {
    table.rows.push_back({each.name, figure(static_cast<double>(each.completed)),
                          time_text(each.ttft_ms.p95), time_text(each.tpot_ms.p95),
                          time_text(each.e2e_ms.p95),
                          each.goodput ? percent(each.goodput->share) : "-"});
  }
  return table;
}

Table kv_tier_table(const Result& result) {
  Table table{{"Tier", "Size, GB", "Prompt tokens found", "Loaded, GB", "Written, GB", "To buy"}};
  for (const KvTierResult& tier : result.kv_tiers) {
    const auto below_gpu = [&](const std::string& text) { return tier.name == "gpu" ? "-" : text; };
    table.rows.push_back({tier.name, figure(tier.capacity_gb), percent(tier.hit_rate),
                          below_gpu(figure(tier.loaded_gb)), below_gpu(figure(tier.written_gb)),
                          below_gpu(dollars(tier.capex_usd))});
  }
  return table;
}

Table link_table(const Result& result) {
  Table table{{"Link", "Mean, GB/s", "In use", "Loaded by"}};
  for (const LinkResult& link : result.links)
    table.rows.push_back(
        {link.name, figure(link.gb_per_s), percent(link.utilisation), link_users_text(link)});
  return table;
}

std::string link_users_text(const LinkResult& link) {
  std::vector<std::string> parts;
  for (const LinkUser& user : link.users) {
    std::string text = user.cargo.starts_with("kv_") ? "KV" + user.cargo.substr(2) : user.cargo;
    std::ranges::replace(text, '_', ' ');
    if (user.replica) text += fmt::format(" of replica {}", *user.replica);
    parts.push_back(link.users.size() > 1 ? fmt::format("{} ({:.0f}%)", text, 100 * user.share)
                                          : text);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string goodput_text(const Goodput& goodput) {
  return fmt::format("{} requests/s were within the latency limits ({} of all)",
                     figure(goodput.requests_per_s), percent(goodput.share));
}

std::string clients_text(const RequestCounts& requests) {
  std::vector<std::string> parts;
  for (const auto& [count, what] : {std::pair{requests.cancelled, "cancelled"},
                                    {requests.timed_out, "timed out"},
                                    {requests.queue_full, "met a full queue"},
                                    {requests.sent_again, "retries"}}) {
    if (count > 0) parts.push_back(fmt::format("{} {}", figure(static_cast<double>(count)), what));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string scaling_text(const AutoscalingResult& scaling) {
  std::string text = fmt::format("{} replicas on average; {} stopped, {} started",
                                 figure(scaling.mean_replicas), scaling.stops, scaling.starts);
  if (scaling.starts > 0)
    text += fmt::format("; a start took {}", time_text(1e3 * scaling.mean_start_s));
  if (scaling.hourly_gpu_hours > 0)
    text += fmt::format("; {} GPU-hours rented", figure(scaling.hourly_gpu_hours));
  return text;
}

std::string payment_text(const CostSettings& settings) {
  if (!settings.mix) return settings.rent_usd_per_gpu_hour ? "rented" : "owned";
  return fmt::format("with {} nodes owned, {} reserved and any others by the hour",
                     settings.mix->owned_nodes, settings.mix->reserved_nodes);
}

}  // namespace moesim::detail
