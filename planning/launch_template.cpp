#include "planning/launch_template.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>
#include <utility>

#include "sim/scenario/launch_rules.hpp"
#include "sim/scenario/working_memory.hpp"

namespace moesim::detail {
namespace {

// Powers of two, then steps of 16, and the limit itself.
std::string graph_sizes(int requests) {
  std::vector<int> sizes;
  for (int size = 1; size < requests; size += std::min(size, 16)) sizes.push_back(size);
  sizes.push_back(requests);
  return fmt::format("{}", fmt::join(sizes, ","));
}

Placeholders placeholders_of(const PoolSetup& setup) {
  const Pool& pool = setup.pool;
  const Deployment& deployment = setup.deployment;
  const MemoryPlan memory = plan_memory(setup.scenario, served_model(setup.scenario), pool);
  const int graph_tokens = deployment.graph_tokens(pool, false);
  const int graph_requests =
      std::min(ceil_div(graph_tokens, setup.decode_tokens()), setup.most_requests());
  const int exchanged = low_latency_tokens(setup);
  const Bytes gpu_host =
      gigabytes(deployment.kv_offload.value_or(KvOffload{}).host_gb) / setup.node.gpus;
  Placeholders values{
      {"port", fmt::format("${{PORT:-{}}}", kFirstPort)},
      {"side_port", fmt::format("$((${{PORT:-{}}} + {}))", kFirstPort, kSidePortOffset)},
      {"address", R"sh("${HOST:-$(hostname -I | cut -d' ' -f1)}")sh"},
      {"draft_model", R"('"$DRAFT_MODEL"')"},  // inside the quotes of <config>
      {"memory_fraction", fmt::to_string(pool.memory_fraction.value_or(1))},
      {"graph_sizes", graph_sizes(graph_requests)}};
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, std::int64_t>>{
           {"tp", pool.tp},
           {"dp", pool.dp},
           {"ep", pool.ep},
           {"pp", pool.pp},
           {"cp", pool.cp},
           {"gpu_host_gb", std::llround(in_gb(gpu_host))},
           {"rank_host_gib", std::llround(gpu_host * pool.tp * pool.pp / mebibytes(1024))},
           {"queued_requests", deployment.max_queued_requests.value_or(0)},
           {"stage_gpus", pool.stage_gpus()},
           {"replica_gpus", pool.replica_gpus()},
           {"hosts", setup.hosts()},
           {"host_gpus", pool.replica_gpus() / setup.hosts()},
           {"local_dp", pool.dp / setup.hosts()},
           {"context", context_limit(setup, memory)},
           {"batch_tokens", pool.max_batch_tokens},
           {"batch_requests", setup.most_requests()},
           {"replica_batch_tokens", std::int64_t{pool.max_batch_tokens} * pool.dp},
           {"replica_batch_requests", std::int64_t{setup.most_requests()} * pool.dp},
           {"kv_tokens", pool.max_kv_tokens.value_or(0)},
           {"block_tokens", deployment.block_tokens},
           {"graph_tokens", graph_tokens},
           {"graph_requests", graph_requests},
           {"prompt_graph_tokens", deployment.graph_tokens(pool, true)},
           {"redundant", setup.scenario.placement.redundant_experts},
           {"slots", setup.expert_slots()},
           {"drafts", deployment.draft_tokens()},
           {"step_tokens", setup.decode_tokens()},
           {"exchange_tokens", exchanged},
           {"queue_depth", 2 * (exchanged + 1)},  // as DeepEP requires
           {"stream_interval", deployment.stream_interval},
           {"wait_steps", deployment.prompt_wait_steps}}) {
    values.emplace(name, fmt::to_string(value));
  }
  return values;
}

std::vector<std::string> wanted_texts(const PoolSetup& setup, const Templates& templates,
                                      const Placeholders& values) {
  std::vector<std::string> texts;
  for (const auto& [feature, text] : templates) {
    if (!text.empty() && setup.wants(feature)) texts.push_back(fill_template(text, values));
  }
  return texts;
}

// As JSON, which is also YAML.
std::string config_text(const PoolSetup& setup, Placeholders values) {
  const std::string draft_model = std::exchange(values["draft_model"], "<draft_model>");
  Json config = Json::object();
  for (const std::string& text : wanted_texts(setup, setup.release.config, values)) {
    std::istringstream settings(text);
    for (std::string setting; settings >> setting;) {
      if (setting.ends_with("=null")) {  // which set_key() takes for a removal
        config[setting.substr(0, setting.find('='))] = nullptr;
      } else {
        set_key(config, setting);
      }
    }
  }
  return fill_template(config.dump(), {{"draft_model", draft_model}});
}

// One flag on each line. A flag inside $(...) stays where it is.
std::string broken_into_lines(std::string_view command) {
  std::string text;
  int depth = 0;
  for (std::size_t i = 0; i < command.size(); ++i) {
    const std::string_view rest = command.substr(i);
    if (depth == 0 && (rest.starts_with(" --") || rest.starts_with(" $(["))) text += " \\\n ";
    depth += static_cast<int>(command[i] == '(') - static_cast<int>(command[i] == ')');
    text += command[i];
  }
  return text;
}

}  // namespace

std::string fill_template(std::string_view text, const Placeholders& values) {
  std::string filled;
  for (std::size_t open = text.find('<'); open != std::string_view::npos; open = text.find('<')) {
    const std::size_t close = text.find('>', open);
    const auto value = values.find(text.substr(open + 1, close - open - 1));
    ensure(value != values.end(), "an engine release has an unknown placeholder");
    filled.append(text.substr(0, open)).append(value->second);
    text.remove_prefix(close + 1);
  }
  return filled.append(text);
}

std::string pool_command(const PoolSetup& setup) {
  const EngineRelease& release = setup.release;
  Placeholders values = placeholders_of(setup);
  std::vector<int> gpus(setup.pool.replica_gpus() / setup.hosts());
  std::iota(gpus.begin(), gpus.end(), 0);
  std::vector<std::string> environment = wanted_texts(setup, release.environment, values);
  environment.insert(environment.begin(),
                     fmt::format("{}_VISIBLE_DEVICES=${{GPUS:-{}}}",
                                 setup.node.gpu.from_amd() ? "HIP" : "CUDA", fmt::join(gpus, ",")));
  values["environment"] = fmt::format("{}", fmt::join(environment, " "));
  values["config"] = config_text(setup, values);

  std::vector<std::string> lines = wanted_texts(setup, release.before, values);
  lines.insert(lines.end(), environment.begin(), environment.end());
  lines.push_back(broken_into_lines(
      fmt::format("{}", fmt::join(wanted_texts(setup, release.flags, values), " "))));
  return fmt::format("{}", fmt::join(lines, " \\\n"));
}

}  // namespace moesim::detail
