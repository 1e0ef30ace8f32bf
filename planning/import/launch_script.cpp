// Finds the engines' commands in a shell script.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/lines.hpp"
#include "planning/import/server.hpp"

namespace moesim::detail {
namespace {

struct EntryPoint {
  std::string_view word;  // the end of a path, or the start of an image's name
  std::string_view next;  // that must follow, if any must
  Engine engine;
};

constexpr auto kEntryPoints = std::to_array<EntryPoint>({
    {"vllm", "serve", Engine::kVllm},
    {"vllm.entrypoints.openai.api_server", "", Engine::kVllm},
    {"vllm-openai", "", Engine::kVllm},
    {"dynamo.vllm", "", Engine::kVllm},
    {"sglang", "serve", Engine::kSglang},
    {"sglang.launch_server", "", Engine::kSglang},
    {"dynamo.sglang", "", Engine::kSglang},
    {"trtllm-serve", "", Engine::kTrtllm},
    {"dynamo.trtllm", "", Engine::kTrtllm},
    {"atom.entrypoints.openai_server", "", Engine::kAtom},
});

struct Entry {
  Engine engine;
  Words arguments;
};

// The last, since an image's name may come before the command that runs in it.
std::optional<Entry> entry_in(const Words& words) {
  std::optional<Entry> entry;
  for (auto word = words.begin(); word != words.end(); ++word) {
    std::string_view name = *word;
    name.remove_prefix(name.rfind('/') + 1);
    name = name.substr(0, name.find_first_of(":@"));
    for (const auto& [start, next, engine] : kEntryPoints) {
      const bool serves = word + 1 != words.end() && word[1] == "serve";
      if (name == start && (next.empty() || serves))
        entry = {engine, {word + (serves ? 2 : 1), words.end()}};
    }
  }
  return entry;
}

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

// vLLM's and SGLang's routers take the same flags.
std::optional<Router> router_in(const Words& words) {
  const auto is_router = [](const std::string& word) {
    return word.ends_with("vllm-router") || word.starts_with("sglang_router.");
  };
  const auto first = std::ranges::find_if(words, is_router);
  if (first == words.end()) return {};
  Router router;
  for (const auto& [name, value] : flags_of_words({first + 1, words.end()})) {
    if (name == "policy") router.policy = value;
    if (name == "worker-urls" || name == "prefill" || name == "decode")
      router.servers[phase_named_in(name).value_or(Phase::kBoth)] += occurrences(value, "://");
  }
  return router;
}

// trtllm-serve's own router has a config.
Router disaggregated_router(const Words& words, const ShellScript& script,
                            const std::string& origin) {
  Router router;
  const auto config = script.files.find(words.back());
  if (config == script.files.end()) return router;
  for (const auto& [name, value] : flags_of_yaml(config->second, origin)) {
    if (!name.ends_with("-servers.num-instances")) continue;
    router.servers[name.starts_with("context") ? Phase::kPrefill : Phase::kDecode] =
        static_cast<int>(std::clamp(parse_number(value).value_or(0), 0.0, 1e6));
  }
  return router;
}

bool is_engine_variable(std::string_view name) {
  return std::ranges::any_of(std::array{"VLLM_", "SGLANG_", "SGL_", "TRTLLM_", "ATOM_", "NVSHMEM_"},
                             [&](const char* start) { return name.starts_with(start); });
}

// A config that the script writes, or that lies beside it, is laid under the flags.
void take_config(const ShellScript& script, const Path& file, Server& server, Engine engine) {
  const Flags usual = in_usual_spelling(server.flags, engine);
  const Flag* named =
      find_flag(usual, engine == Engine::kTrtllm ? "extra-llm-api-options" : "config");
  if (named == nullptr) return;
  std::optional<std::string> text;
  std::error_code ignored;
  if (const auto written = script.files.find(named->value); written != script.files.end()) {
    text = written->second;
  } else if (const Path beside = file.parent_path() / Path(named->value).filename();
             std::filesystem::is_regular_file(beside, ignored)) {
    text = read_text(beside);
    if (!server.phase) server.phase = phase_named_in(beside.stem().string());
  }
  if (text) add_config(flags_of_yaml(*text, named->value), server);
}

void add_commands(const ShellScript& script, const Path& file, int depth, Servers& into) {
  constexpr int kDeepestShell = 3;
  for (const ShellCommand& command : script.commands) {
    const Words& words = command.words;
    const std::string origin = fmt::format("{}: line {}", file.string(), command.line);
    if (words[0] == "echo" || words[0] == "printf" || words[0] == "pkill" || words[0] == "pgrep")
      continue;
    into.notes += fmt::format("{}\n", fmt::join(words, " "));
    const auto shell = std::ranges::find_if(words, [](const std::string& word) {
      return word == "-c" || word == "-lc" || word == "eval";
    });
    const std::optional<Entry> entry = entry_in(words);
    if (std::optional<Router> router = router_in(words)) {
      into.router = std::move(router);
    } else if (entry && !entry->arguments.empty() && entry->arguments[0] == "disaggregated") {
      into.router = disaggregated_router(words, script, origin);
    } else if (shell != words.end() && shell + 1 != words.end() &&
               shell[1].find(' ') != std::string::npos && depth < kDeepestShell) {
      ShellScript inner = read_shell_script(shell[1], command.variables);
      inner.files.insert(script.files.begin(), script.files.end());
      add_commands(inner, file, depth + 1, into);
    } else if (entry && !entry->arguments.empty()) {
      Server& server = into.all.emplace_back(
          Server{origin, entry->engine, {}, phase_named_in(file.stem().string())});
      for (const auto& [name, value] : command.variables) {
        if (is_engine_variable(name)) add_flag(name, value, server.flags);
      }
      std::ranges::move(flags_of_words(entry->arguments), std::back_inserter(server.flags));
      take_config(script, file, server, entry->engine);
    }
  }
}

}  // namespace

// moesim launch heads each pool's command with a comment: "Start 2 prefill replicas".
void read_script(const std::string& text, const Path& file,
                 const std::map<std::string, std::string>& variables, Servers& into) {
  const ShellScript script = read_shell_script(text, variables);
  const std::size_t first = into.all.size();
  add_commands(script, file, 0, into);
  std::size_t next = first;
  for (const std::string& comment : script.comments) {
    into.notes += comment + "\n";
    constexpr std::string_view kStart = " Start ";
    if (!comment.starts_with(kStart) || comment.find(" replica") == std::string::npos ||
        next == into.all.size())
      continue;
    const std::string heading =
        comment.substr(kStart.size(), comment.find(" replica") - kStart.size());
    const std::optional<double> copies = parse_number(heading.substr(0, heading.find(' ')));
    if (!copies) continue;
    into.all[next].copies = static_cast<int>(std::clamp(*copies, 1.0, 1e6));
    into.all[next++].phase = phase_named_in(heading);
  }
}

}  // namespace moesim::detail
