#include "sim/scenario/engine_release.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>

#include "sim/policies/tables.hpp"

namespace moesim {

std::span<const EmbeddedFile> builtin_engine_releases();

namespace detail {

void describe(Fields& fields, GpuDefaults& gpu) {
  fields.number({"min_gib", "For GPUs with this much memory"}, gpu.min_gib);
  fields.flag({"with_fp8", "For those with FP8 units"}, gpu.with_fp8);
  fields.text({"architecture", "For those of this architecture"}, gpu.architecture);
  fields.integer({"max_batch_tokens", "The token budget"}, gpu.max_batch_tokens);
  fields.integer({"max_batch_requests", "For each attention rank"}, gpu.max_batch_requests);
  fields.integer({"graph_tokens", "Graphs reach twice a full batch, and at most this"},
                 gpu.graph_tokens);
  fields.integer({"graph_requests", "Or a full batch of at most this many"}, gpu.graph_requests);
  fields.integer({"narrow_graph_requests", "In its place on fewer than 4 GPUs"},
                 gpu.narrow_graph_requests);
  fields.integer({"tuned_graph_requests", "In its place in a deployment that was tuned"},
                 gpu.tuned_graph_requests);
  fields.integer({"prompt_graph_tokens", "The limit of graphs with prompts, if they have one"},
                 gpu.prompt_graph_tokens);
  fields.integer({"latent_prompt_graph_tokens", "In its place with latent attention"},
                 gpu.latent_prompt_graph_tokens);
  fields.number({"reserve_gib", "A fixed reserve, from which the memory fraction follows"},
                gpu.reserve_gib);
}

void describe(Fields& fields, LowLatencyRules& rules) {
  fields.flag({"sized_by_decodes", "The buffer need hold only a GPU's decodes, not the budget"},
              rules.sized_by_decodes);
  fields.integer({"default_tokens", "What it holds when left alone"}, rules.default_tokens);
  fields.integer({"most_tokens", "The most that the engine allows"}, rules.most_tokens);
  fields.integer({"piece_tokens", "A larger step is sent in pieces"}, rules.piece_tokens);
  fields.flag({"pads_hidden", "Tokens are padded to a size that DeepEP has"}, rules.pads_hidden);
}

namespace {

void describe_defaults(Fields& fields, EngineRelease& release) {
  static constexpr std::array<Choice<PromptWait>, 4> kWaits{{
      {"none", "It cannot hold prompts back", PromptWait::kNone},
      {"poll", "It looks for new requests every so many decode steps", PromptWait::kPoll},
      {"interval", "Prompts start every so many steps", PromptWait::kInterval},
      {"together", "Prompts wait until every dp rank has one", PromptWait::kTogether},
  }};
  fields.choice({"batching", "The default"}, release.batching, batching_policies());
  fields.flag({"chunked_prefill", "The default"}, release.chunked_prefill);
  fields.flag({"graphs_with_prompts", "The default"}, release.graphs_with_prompts);
  fields.flag({"overlap_scheduling", "The default"}, release.overlap_scheduling);
  fields.flag({"prefix_cache", "The default"}, release.prefix_cache);
  fields.flag({"trim_windows", "The default"}, release.trim_windows);
  fields.integer({"block_tokens", "The default"}, release.block_tokens);
  fields.integer({"latent_block_tokens", "With latent attention"}, release.latent_block_tokens);
  fields.list({"gpus", "Each that matches the GPU changes those before it"}, release.gpus);
  fields.flag({"graphs_follow_requests", "A request limit that is given is also the graphs'"},
              release.graphs_follow_requests);
  fields.flag({"budget_is_prompt_chunk", "The default is shared by the dp ranks; decodes are free"},
              release.budget_is_prompt_chunk);
  fields.choice({"default_all_to_all", "Between dp ranks, where the hardware has it"},
                release.default_all_to_all, kAllToAlls);
  fields.choice({"dp_balancer", "The default"}, release.dp_balancer, balancing_policies());
  fields.choice({"prompt_wait", "How it holds prompts back"}, release.prompt_wait, kWaits);
  fields.number({"reply_reserve", "A factor on the memory that prefill_first keeps for replies"},
                release.reply_reserve);
  fields.number({"dp_reply_reserve", "A further one with dp > 1"}, release.dp_reply_reserve);
  fields.texts({"prompt_graphs_off_with", "Features"}, release.prompt_graphs_off_with);
  fields.texts({"overlap_off_with", "Features"}, release.overlap_off_with);
  fields.texts({"prefix_cache_off_with", "Features"}, release.prefix_cache_off_with);
}

void describe_memory_rules(Fields& fields, EngineRelease& release) {
  static constexpr std::array<Choice<MemoryRule>, 3> kRules{{
      {"everything", "Of the GPU, for all that the engine holds", MemoryRule::kEverything},
      {"weights_and_kv", "Of the GPU, for weights and KV", MemoryRule::kWeightsAndKv},
      {"free_after_load", "Of what is left, for KV", MemoryRule::kFreeAfterLoad},
  }};
  fields.choice({"memory_rule", "What memory_fraction is"}, release.memory_rule, kRules);
  fields.number({"memory_fraction", "The default, unless a reserve gives it"},
                release.memory_fraction, kFraction);
  fields.flag({"fraction_covers_graphs", "Everything includes the CUDA graphs"},
              release.fraction_covers_graphs);
  fields.flag({"fraction_covers_context", "And the CUDA context"}, release.fraction_covers_context);
  fields.number({"logit_bytes", "The sampler's peak, for each request and word"},
                release.logit_bytes);
  fields.integer({"moe_chunk_tokens", "Larger MoE batches run in pieces; 0 if none do"},
                 release.moe_chunk_tokens);
  fields.number({"windowed_pool_share", "Tokens of the windowed layers' pool / of the full ones'"},
                release.windowed_pool_share);
  fields.number({"state_pool_share", "Memory of the recurrent states' pool / of the KV's"},
                release.state_pool_share);
  fields.flag({"logs_capacity_by_context", "Its log counts requests of the longest context"},
              release.logs_capacity_by_context);
}

void describe_refusals(Fields& fields, EngineRelease& release) {
  fields.text({"vendor", "nvidia or amd, if it runs on no other's GPUs"}, release.vendor);
  fields.object({"low_latency", "How it uses that mode of DeepEP"}, release.low_latency);
  fields.integers({"one_sided_top_k", "The top-k that its one-sided exchange has, if not all"},
                  release.one_sided_top_k);
  fields.texts({"dual_batch_needs", "One of these values of all_to_all"}, release.dual_batch_needs);
  fields.texts({"dual_batch_families", "And of these model families, if not any"},
               release.dual_batch_families);
  fields.flag({"refuses_requests_above_budget", "max_batch_requests above max_batch_tokens"},
              release.refuses_requests_above_budget);
  fields.flag({"needs_context_in_kv", "It checks at the start that the longest request can run"},
              release.needs_context_in_kv);
}

// Their keys are the names of features, so no list of fields can read them.
void read_templates(Fields& fields, Key key, Templates& templates) {
  fields.group(
      key, [](Fields& /*none*/) {},
      [&](Json& value, Place& /*place*/) {
        for (const auto& each : value.items()) templates.emplace_back(each.key(), each.value());
        value = Json::object();
      });
}

// A version's three numbers, or a year, a month and a day.
struct ReleaseMark {
  std::array<int, 3> numbers{};
  bool is_date = false;
};

std::optional<ReleaseMark> parse_mark(std::string_view text) {
  constexpr int kFirstYear = 2000;
  constexpr int kMonths = 12;
  constexpr int kLastDay = 31;
  if (text.starts_with('v') || text.starts_with('V')) text.remove_prefix(1);
  ReleaseMark mark;
  std::size_t count = 0;
  while (count < mark.numbers.size() && !text.empty() &&
         std::isdigit(static_cast<unsigned char>(text[0])) != 0) {
    const auto read = std::from_chars(text.begin(), text.end(), mark.numbers[count++]);
    if (read.ec != std::errc{}) return {};
    text.remove_prefix(read.ptr - text.begin());
    mark.is_date = mark.numbers[0] >= kFirstYear;
    if (!text.starts_with('.') && !(mark.is_date && text.starts_with('-'))) break;
    text.remove_prefix(1);
  }
  if (count == 0 || (mark.is_date && mark.numbers[1] > kMonths)) return {};
  if (mark.is_date && count < 2) mark.numbers[1] = kMonths;
  if (mark.is_date && count < 3) mark.numbers[2] = kLastDay;
  return mark;
}

std::array<int, 3> numbers_of(const EngineRelease& release, bool date) {
  return parse_mark(date ? release.date : release.version).value_or(ReleaseMark{}).numbers;
}

}  // namespace

void describe(Fields& fields, EngineRelease& release) {
  fields.choice({"engine", "Whose release it is"}, release.engine, kEngines);
  fields.text(required("version", "The first to which this file applies"), release.version);
  fields.text(required("date", "When that came out"), release.date);
  fields.text({"engine_costs", "The fitted costs, if not those of the engine's name"},
              release.engine_costs);
  describe_defaults(fields, release);
  describe_memory_rules(fields, release);
  describe_refusals(fields, release);
  fields.flag({"starts_from_head", "Only a replica's first host runs the command"},
              release.starts_from_head);
  read_templates(fields, {"before", "Shell commands that come first"}, release.before);
  read_templates(fields, {"environment", "Variables"}, release.environment);
  read_templates(fields, {"flags", "The program and its flags, in order"}, release.flags);
  read_templates(fields, {"config", "key.path=value, for <config>"}, release.config);
  read_templates(fields, {"router", "Its command, and each pool's part in it"}, release.router);
  read_templates(fields, {"also_read", "Flags that moesim import reads, and no command is given"},
                 release.also_read);
  read_templates(fields, {"aliases", "Other spellings of a flag, or of flag=value"},
                 release.aliases);
}

std::string EngineRelease::name() const {
  return fmt::format("{} {}", name_of(kEngines, engine), version);
}

GpuDefaults EngineRelease::defaults_for(const Gpu& gpu) const {
  GpuDefaults found;
  for (const GpuDefaults& each : gpus) {
    if (gpu.memory() < mebibytes(1024 * each.min_gib) || (each.with_fp8 && gpu.fp8_tflops == 0) ||
        (!each.architecture.empty() && each.architecture != gpu.architecture)) {
      continue;
    }
    for (const auto limit :
         {&GpuDefaults::max_batch_tokens, &GpuDefaults::max_batch_requests,
          &GpuDefaults::graph_tokens, &GpuDefaults::graph_requests,
          &GpuDefaults::narrow_graph_requests, &GpuDefaults::tuned_graph_requests,
          &GpuDefaults::prompt_graph_tokens, &GpuDefaults::latent_prompt_graph_tokens}) {
      if (each.*limit > 0) found.*limit = each.*limit;
    }
    if (each.reserve_gib > 0) found.reserve_gib = each.reserve_gib;
  }
  return found;
}

std::span<const EngineRelease> engine_releases(Engine engine) {
  static const std::vector<EngineRelease> all = [] {
    const Catalog catalog("engine release", builtin_engine_releases());
    std::vector<EngineRelease> releases;
    for (const std::string_view name : catalog.names())
      releases.push_back(catalog.load<EngineRelease>(name));
    std::ranges::sort(releases, {}, [](const EngineRelease& each) {
      return std::pair{each.engine, numbers_of(each, false)};
    });
    return releases;
  }();
  const auto first = std::ranges::find(all, engine, &EngineRelease::engine);
  ensure(first != all.end(), "an engine has no release");
  return {first, first + std::ranges::count(all, engine, &EngineRelease::engine)};
}

bool is_version_or_date(std::string_view text) { return parse_mark(text).has_value(); }

std::optional<int> month_of(std::string_view text) {
  const std::optional<ReleaseMark> mark = parse_mark(text);
  if (!mark || !mark->is_date) return {};
  return 12 * mark->numbers[0] + std::clamp(mark->numbers[1], 1, 12) - 1;
}

const EngineRelease& engine_release(Engine engine, std::string_view version_or_date) {
  const std::span<const EngineRelease> releases = engine_releases(engine);
  const std::optional<ReleaseMark> mark = parse_mark(version_or_date);
  if (!mark) return releases.back();
  for (auto each = releases.rbegin(); each != releases.rend(); ++each) {
    if (numbers_of(*each, mark->is_date) <= mark->numbers) return *each;
  }
  return releases.front();
}

const EngineRelease& engine_release(const Deployment& deployment) {
  return engine_release(deployment.engine, deployment.engine_version);
}

std::string unknown_release_warning(const Deployment& deployment) {
  const std::optional<ReleaseMark> mark = parse_mark(deployment.engine_version);
  if (!mark) return {};
  const std::span<const EngineRelease> releases = engine_releases(deployment.engine);
  const bool older = mark->numbers < numbers_of(releases.front(), mark->is_date);
  // An engine that has been quiet since its last release may still be asked for by today's date.
  std::array<int, 3> newest = numbers_of(releases.back(), mark->is_date);
  const bool newer = mark->is_date ? mark->numbers[0] > newest[0]
                                   : std::pair{mark->numbers[0], mark->numbers[1]} >
                                         std::pair{newest[0], newest[1]};
  if (!older && !newer) return {};
  const EngineRelease& used = engine_release(deployment);
  return fmt::format(
      "deployment.engine_version is {} than any release that moesim knows, so the defaults, "
      "memory rules and flags are those of {} ({}).",
      older ? "older" : "newer", used.name(), used.date);
}

}  // namespace detail
}  // namespace moesim
