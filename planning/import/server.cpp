#include "planning/import/server.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "calibration/importers/console_text.hpp"
#include "core/lines.hpp"

namespace moesim::detail {
namespace {

bool is_config_flag(const Flag& flag) {
  return flag.name == "config" || flag.name == "extra-llm-api-options" ||
         flag.name == "extra-engine-args";
}

// As people paste a command: behind a prompt, or in a Markdown fence.
std::string without_prompts(const std::string& text) {
  std::string plain;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.size() - 1, rest.find('\n')) + 1);
    rest.remove_prefix(line.size());
    plain += line.starts_with("```") ? "\n" : line.substr(line.starts_with("$ ") ? 2 : 0);
  }
  return plain;
}

// By its first line that is no comment: "key:", a document's start or a JSON object.
bool starts_as_yaml(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::string_view word = trimmed(line).substr(0, trimmed(line).find(' '));
    if (!word.empty() && !word.starts_with('#'))
      return word.ends_with(':') || word == "---" || word.starts_with('{');
  }
  return false;
}

void read_one(const Path& file, Servers& into) {
  const std::string text = without_prompts(read_text(file));
  const std::size_t before = into.all.size();
  if (read_startup_log(text, file, into)) return;
  const bool had_router = into.router.has_value();
  if (starts_as_yaml(text) || file.extension() == ".yaml" || file.extension() == ".yml")
    read_config(text, file, into);
  else
    read_script(text, file, {}, into);
  if (into.all.size() > before || into.router.has_value() != had_router) return;
  throw InputError(file.string(),
                   "has no command of vllm serve, SGLang, trtllm-serve or ATOM, and is no config "
                   "or start-up log of theirs; give one of those");
}

// By its file's name, or else because it is the only one.
void attach_configs(Servers& servers) {
  std::vector<Server> configs;
  std::ranges::copy_if(servers.all, std::back_inserter(configs),
                       [](const Server& each) { return !each.engine; });
  const bool any_command = std::ranges::any_of(
      servers.all, [](const Server& each) { return each.engine && !each.from_log; });
  if (any_command) std::erase_if(servers.all, [](const Server& each) { return !each.engine; });
  for (Server& server : servers.all) {
    const auto named = std::ranges::find_if(server.flags, is_config_flag);
    const Path wanted = named == server.flags.end() ? Path{} : Path(named->value).filename();
    auto config = std::ranges::find(
        configs, wanted, [](const Server& each) { return Path(each.origin).filename(); });
    if (config == configs.end() && configs.size() == 1) config = configs.begin();
    if (any_command && !server.from_log && config != configs.end()) {
      add_config(config->flags, server);
      if (!server.phase) server.phase = config->phase;
    } else if (!wanted.empty() && !server.from_log && server.engine) {
      servers.warnings.push_back(
          fmt::format("{} names the config {}, which was not found; give it too.", server.origin,
                      wanted.string()));
    }
  }
}

}  // namespace

std::string read_text(const Path& file) {
  std::string text;
  for (LineReader lines(file); const auto line = lines.next();)
    text.append(as_displayed(*line)).push_back('\n');
  return text;
}

std::optional<Phase> phase_named_in(std::string_view name) {
  const std::string letters = folded(name);
  const bool prefill = letters.find("prefill") != std::string::npos;
  if (prefill == (letters.find("decode") != std::string::npos)) return {};
  return prefill ? Phase::kPrefill : Phase::kDecode;
}

void add_config(const Flags& config, Server& server) {
  std::erase_if(server.flags, is_config_flag);
  server.flags.insert(server.engine == Engine::kTrtllm ? server.flags.end() : server.flags.begin(),
                      config.begin(), config.end());
}

Servers read_servers(const std::vector<Path>& files) {
  Servers servers;
  for (const Path& file : files) read_one(file, servers);
  attach_configs(servers);
  return servers;
}

}  // namespace moesim::detail
