#include "calibration/validation/row_document.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/math/tools/roots.hpp>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <sstream>

#include "calibration/validation/measured_run.hpp"
#include "sim/scenario/engine_release.hpp"
#include "workloads/traces/records.hpp"

namespace moesim::detail {
namespace {

constexpr int kDecodePoolReply = 100;     // tokens, where the cell is empty
constexpr double kUsualAcceptance = 0.7;  // DeepSeek-R1's, with two drafts or three

std::string lower(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
  return result;
}

// Columns that are read, or that only say where a row is from.
bool is_known_column(std::string_view header) {
  constexpr std::string_view kOfRun =
      "id series source note notes comment model node nodes fabric engine engine_version date "
      "weight_dtype kv_dtype phase batching load_balancer prefix_cache overlap_scheduling "
      "graphs_with_prompts graph_max_requests trim_windows stream_interval block_tokens "
      "speculative_tokens acceptance_length acceptance_rate draft_layers expert_balance "
      "routing_file redundant_experts input_tokens output_tokens min_length_ratio concurrency "
      "requests rate_per_s burstiness prompt_wait_steps recv_interval max_context_tokens "
      "family kind gpus checkpoint image settings_from licence license arrivals acceptance_source "
      "prompts max_rate_per_s expert_slots moe_backend a2a_backend trace workload warmed_up";
  constexpr std::string_view kOfPool =
      "replicas tp dp ep pp max_batch_tokens max_batch_requests graph_max_tokens memory_fraction "
      "all_to_all dual_batch_overlap shared_expert_overlap chunked_prefill max_kv_tokens";
  static const std::set<std::string> known = [&] {
    std::set<std::string> names;
    std::istringstream of_run{std::string(kOfRun)};
    for (std::string name; of_run >> name;) names.insert(folded(name));
    std::istringstream of_pool{std::string(kOfPool)};
    for (std::string name; of_pool >> name;) names.insert({folded(name), folded("prefill" + name)});
    for (const Metric& metric : kMetrics) names.insert(folded(metric.column));
    return names;
  }();
  return header.empty() || known.contains(folded(header));
}

// A step yields 1 + r + ... + r^drafts tokens, where r is the chance that a draft is accepted.
double acceptance_rate_for(double length, int drafts) {
  const auto excess = [&](double rate) {
    double tokens = 1;
    for (int i = 0; i < drafts; ++i) tokens = 1 + rate * tokens;
    return tokens - length;
  };
  const auto [low, high] =
      boost::math::tools::bisect(excess, 0.0, 1.0, [](double a, double b) { return b - a < 1e-9; });
  return std::midpoint(low, high);
}

// Turns the reader's current row into a scenario document.
class RowDocument {
 public:
  explicit RowDocument(const CsvReader& row) : row_(&row) {}

  Json document() const {
    Json scenario{{"model", model()}, {"cluster", cluster()}, {"deployment", deployment()}};
    add_experts(scenario);
    scenario["workload"] = workload();
    return scenario;
  }

  // Of those that the row fills.
  std::vector<std::string> unread_columns() const {
    std::vector<std::string> unread;
    const bool split = !layout("prefill_").empty();
    for (std::size_t i = 0; i < row_->header().size(); ++i) {
      const std::string& name = row_->header()[i];
      const bool read = is_known_column(name) && (split || !folded(name).starts_with("prefill"));
      if (!read && !row_->text(Column{i}).empty()) unread.push_back(name);
    }
    return unread;
  }

  Warnings assumptions() const {
    const bool accepts = !word("acceptance_length").empty() || !word("acceptance_rate").empty();
    if (drafts() > 0 && !accepts) {
      return {
          fmt::format("Runs with speculative_tokens and no acceptance_length are taken to "
                      "accept {:.0f}% of their drafts.",
                      100 * kUsualAcceptance)};
    }
    if (accepts && word("speculative_tokens").empty())
      return {"Runs with an acceptance and no speculative_tokens are simulated without drafts."};
    return {};
  }

 private:
  std::string word(std::string_view column) const { return lower(row_->optional_text(column)); }

  bool fuses_exchange() const { return word("moe_backend").ends_with("mega_moe"); }

  // A prefill pool's own cell, if it is filled, and otherwise that of both pools.
  std::string column_for(const std::string& prefix, const std::string& key) const {
    // The pools seldom share these, so where a table has a column for each, empty is the default.
    const bool of_exchange = key == "all_to_all" || key == "dual_batch_overlap";
    if (of_exchange && row_->has(prefix + key)) return prefix + key;
    return row_->optional_text(prefix + key).empty() ? key : prefix + key;
  }

  void copy_word(Json& to, const std::string& key, const std::string& prefix = "") const {
    if (const std::string text = word(column_for(prefix, key)); !text.empty()) to[key] = text;
  }

  void copy_integer(Json& to, std::string_view key, std::string_view column) const {
    if (const auto value = row_->optional_integer(column)) to[key] = *value;
  }

  void copy_number(Json& to, const std::string& key, const std::string& prefix = "") const {
    if (const auto value = row_->optional_number(column_for(prefix, key))) to[key] = *value;
  }

  void copy_flag(Json& to, const std::string& key, const std::string& prefix = "") const {
    const std::string column = column_for(prefix, key);
    const std::string text = word(column);
    if (text.empty()) return;
    const bool on = text == "true" || text == "1" || text == "yes";
    if (!on && text != "false" && text != "0" && text != "no") {
      row_->fail(column, "must be true or false");
    }
    to[key] = on;
  }

  // A file beside the table, or else a catalog name.
  std::string file_or_name(std::string_view column) const {
    const Path file = Place{row_->file()}.resolve(row_->text(column));
    std::error_code ignored;
    return std::filesystem::exists(file, ignored) ? file.string() : std::string(row_->text(column));
  }

  std::string model() const {
    return model_catalog().contains(word("model")) ? word("model") : file_or_name("model");
  }

  Json cluster() const {
    Json cluster{
        {"node", node_catalog().contains(word("node")) ? word("node") : file_or_name("node")}};
    copy_integer(cluster, "nodes", "nodes");
    copy_word(cluster, "fabric");
    if (!cluster.contains("fabric") && cluster.value("nodes", 1) > 1) cluster["fabric"] = "ib-ndr";
    return cluster;
  }

  Json layout(const std::string& prefix) const {
    Json pool = Json::object();
    for (const char* key : {"replicas", "tp", "dp", "ep", "pp"})
      copy_integer(pool, key, prefix + key);
    return pool;
  }

  Json pool(const std::string& prefix) const {
    Json pool = layout(prefix);
    if (pool.empty() && !prefix.empty()) return pool;
    for (const char* key : {"max_batch_tokens", "max_batch_requests", "graph_max_tokens"})
      copy_integer(pool, key, column_for(prefix, key));
    copy_integer(pool, "max_kv_tokens", prefix + "max_kv_tokens");
    copy_number(pool, "memory_fraction", prefix);
    if (prefix.empty() && pool.value("ep", 1) > 1) {
      if (const std::string name = word("a2a_backend"); !name.empty() && name != "none")
        pool["all_to_all"] = name;
    }
    if (fuses_exchange() && pool.value("ep", 1) > 1) pool["all_to_all"] = "mega_moe";
    copy_word(pool, "all_to_all", prefix);
    for (const char* key : {"dual_batch_overlap", "shared_expert_overlap"})
      copy_flag(pool, key, prefix);
    return pool;
  }

  // A prefill pool alone never drafts.
  int drafts() const {
    return word("phase") == "prefill"
               ? 0
               : row_->optional_integer("speculative_tokens", {0, 32}).value_or(0);
  }

  Json speculation() const {
    Json speculation{{"tokens", drafts()}, {"acceptance_rate", kUsualAcceptance}};
    if (const auto length = row_->optional_number("acceptance_length", {1, 1.0 + drafts()}))
      speculation["acceptance_rate"] = acceptance_rate_for(*length, drafts());
    copy_number(speculation, "acceptance_rate");
    copy_integer(speculation, "draft_layers", "draft_layers");
    return speculation;
  }

  // A nightly build, or the version of a wrapper such as Dynamo, says less than the date. A version
  // may also be words that end in one, such as "latest on 2025-05-09".
  void add_release(Json& deployment) const {
    std::string version = word("engine_version");
    const std::string last_word = version.substr(version.rfind(' ') + 1);
    const std::string date = month_of(word("date")) ? word("date") : last_word;
    if (!is_version_or_date(version)) version = month_of(date) ? date : "";
    if (!version.empty()) deployment["engine_version"] = version;
    if (month_of(date)) {
      deployment["engine_date"] = date;
    } else if (version.empty() && (row_->has("engine_version") || row_->has("date"))) {
      deployment["engine_date"] = kUnknownDate;
    }
  }

  Json deployment() const {
    Json deployment = pool("");
    for (const char* key :
         {"engine", "weight_dtype", "kv_dtype", "phase", "batching", "load_balancer"})
      copy_word(deployment, key);
    for (const char* key :
         {"prefix_cache", "overlap_scheduling", "graphs_with_prompts", "trim_windows"})
      copy_flag(deployment, key);
    copy_integer(deployment, "prompt_wait_steps", "recv_interval");
    for (const char* key :
         {"stream_interval", "block_tokens", "prompt_wait_steps", "max_context_tokens"})
      copy_integer(deployment, key, key);
    add_release(deployment);
    if (!fuses_exchange()) copy_word(deployment, "moe_backend");
    const Json prefill = pool("prefill_");
    if (!prefill.empty()) {
      deployment["prefill"] = prefill;
      deployment.emplace("load_balancer", "round_robin");  // as Dynamo's router is when left alone
    }
    copy_flag(deployment, "chunked_prefill", prefill.empty() ? "" : "prefill_");
    if (drafts() > 0) deployment["speculative"] = speculation();
    if (const auto requests = row_->optional_integer("graph_max_requests", {0, 1e6}))
      deployment.emplace("graph_max_tokens", *requests * (1 + drafts()));
    return deployment;
  }

  void add_experts(Json& scenario) const {
    const std::string balance = word("expert_balance");
    if (balance == "perfect") {
      scenario["routing"] = "uniform";
    } else if (!row_->optional_text("routing_file").empty()) {
      scenario["routing"] = {{"source", "counts"}, {"file", file_or_name("routing_file")}};
    }
    if (balance == "placed") {
      scenario["placement"]["policy"] = "balanced";
    } else if (!balance.empty() && balance != "perfect") {
      row_->fail("expert_balance", "must be placed, perfect or empty");
    }
    if (const auto redundant = row_->optional_integer("redundant_experts"); redundant > 0) {
      scenario["placement"]["redundant_experts"] = *redundant;
    }
    if (const auto slots = row_->optional_integer("expert_slots")) {
      const int experts = model_catalog().load<Model>(model()).experts.count;
      if (*slots < experts) row_->fail("expert_slots", fmt::format("must be {} or more", experts));
      scenario["placement"] = {{"policy", "balanced"}, {"redundant_experts", *slots - experts}};
    }
  }

  Json length(int most) const {
    const double ratio = row_->optional_number("min_length_ratio", kFraction).value_or(1);
    const int least = std::max(1, static_cast<int>(most * ratio));
    return least >= most ? Json(most) : Json{{"uniform", {least, most}}};
  }

  // Such as "random, repeated" or "sharegpt". Benchmarks send random tokens unless a row says more.
  std::string_view prompts() const {
    const std::string kind = word("prompts");
    if (kind.empty()) {
      const bool routed = !word("routing_file").empty() || word("expert_balance") == "perfect";
      return routed || !word("trace").empty() ? "text" : "random";
    }
    if (folded(kind) == folded("random_chat")) return "random_chat";
    return kind.starts_with("random") || kind.starts_with("synthetic") ? "random" : "text";
  }

  // A trace or a whole workload says all; the columns beside it, such as rate_per_s, describe it.
  Json workload() const {
    Json workload;
    if (!word("trace").empty()) {
      const Path trace = Place{row_->file()}.resolve(row_->text("trace"));
      workload["trace"] = trace.string();
      if (open_records(trace, {})->find("scored"))
        workload["trace_format"]["columns"]["scored"] = "scored";
    } else if (!word("workload").empty()) {
      workload = parse_json(row_->text("workload"), row_->place() + ", workload");
      if (!workload.is_object()) row_->fail("workload", "must be a scenario's workload, in braces");
    } else {
      workload = workload_of_columns();
    }
    workload.emplace("prompts", prompts());
    return workload;
  }

  Json workload_of_columns() const {
    const std::string phase = word("phase");
    const std::optional<int> reply = row_->optional_integer("output_tokens");
    if (!reply && phase != "prefill" && phase != "decode") row_->fail("output_tokens", "is empty");
    Json workload{
        {"input_tokens", length(row_->integer("input_tokens"))},
        {"output_tokens", length(reply.value_or(phase == "decode" ? kDecodePoolReply : 1))}};
    copy_integer(workload, "concurrency", "concurrency");
    copy_integer(workload, "requests", "requests");
    copy_number(workload, "rate_per_s");
    if (workload.contains("concurrency")) {
      copy_number(workload, "max_rate_per_s");
      // The tails of published closed loops show that they begin on a new server.
      workload["warmed_up"] = word("phase") == "decode";
      copy_flag(workload, "warmed_up");
    }
    if (workload.contains("rate_per_s")) copy_number(workload, "burstiness");
    return workload;
  }

  const CsvReader* row_;
};

}  // namespace

Json row_document(const CsvReader& row, RowReading& reading) {
  const RowDocument reader(row);
  reading = {reader.unread_columns(), reader.assumptions()};
  return reader.document();
}

}  // namespace moesim::detail
