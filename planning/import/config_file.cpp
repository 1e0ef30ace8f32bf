// YAML: an engine's own config, or a manifest of Docker Compose or Kubernetes with a command in it.
#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "core/lines.hpp"
#include "core/shell.hpp"
#include "planning/import/server.hpp"

namespace moesim::detail {
namespace {

constexpr int kDeepestSection = 12;

std::string as_shell(const YAML::Node& node) {
  if (!node) return {};
  if (!node.IsSequence()) return node.Scalar() + " ";
  std::string text;
  for (const YAML::Node& word : node) text += shell_word(word.Scalar()) + " ";
  return text;
}

// Compose has a map or a list of NAME=value, and Kubernetes a list of maps.
std::map<std::string, std::string> variables_of(const YAML::Node& container) {
  std::map<std::string, std::string> variables;
  for (const char* key : {"env", "environment"}) {
    const YAML::Node all = container[key];
    if (!all) continue;
    for (const auto& each : all) {
      if (all.IsMap()) {
        variables[each.first.Scalar()] = each.second.Scalar();
      } else if (each.IsMap() && each["name"] && each["value"]) {
        variables[each["name"].Scalar()] = each["value"].Scalar();
      } else if (const std::size_t sign = each.Scalar().find('='); sign != std::string::npos) {
        variables[each.Scalar().substr(0, sign)] = each.Scalar().substr(sign + 1);
      }
    }
  }
  return variables;
}

struct Section {
  std::optional<Phase> phase;
  int copies = 1;
  int depth = 0;
};

class ConfigReader {
 public:
  ConfigReader(const Path& file, Servers& into) : file_(file), into_(into) {}

  void walk(const YAML::Node& node, Section section) {
    constexpr int kMostNodes = 100'000;
    if (section.depth++ > kDeepestSection || ++visited_ > kMostNodes) return;
    if (node.IsSequence()) {
      for (const YAML::Node& item : node) walk(item, section);
    }
    if (!node.IsMap()) return;
    if (node["replicas"])
      section.copies = static_cast<int>(
          std::clamp(parse_number(node["replicas"].Scalar()).value_or(1), 1.0, 1e6));
    if (node["command"] || node["args"]) return add_container(node, section);
    for (const auto& each : node) {
      Section inner = section;
      const std::string key = each.first.Scalar();
      if (const std::optional<Phase> phase = phase_named_in(key)) inner.phase = phase;
      const std::size_t before = into_.all.size();
      walk(each.second, inner);
      const bool of_server =
          key == "prefill" || key == "decode" || key == "server" || key == "aggregated";
      if (into_.all.size() == before && of_server && each.second.IsMap())
        add_settings(each.second, inner);
    }
  }

  void add_settings(const YAML::Node& node, const Section& section) {
    into_.all.push_back({file_.string(),
                         {},
                         flags_of_yaml(YAML::Dump(node), file_.string()),
                         section.phase,
                         section.copies});
  }

 private:
  void add_container(const YAML::Node& node, const Section& section) {
    std::string command;
    for (const char* key : {"image", "entrypoint", "command", "args"})
      command += as_shell(node[key]);
    const std::size_t first = into_.all.size();
    read_script(command, file_, variables_of(node), into_);
    for (std::size_t i = first; i < into_.all.size(); ++i) {
      into_.all[i].origin = file_.string();
      into_.all[i].copies = section.copies;
      if (section.phase) into_.all[i].phase = section.phase;
    }
  }

  const Path& file_;
  Servers& into_;
  int visited_ = 0;
};

}  // namespace

void read_config(const std::string& text, const Path& file, Servers& into) {
  try {
    ConfigReader reader(file, into);
    const Section whole{phase_named_in(file.stem().string())};
    const std::size_t before = into.all.size();
    const std::vector<YAML::Node> documents = YAML::LoadAll(text);
    for (const YAML::Node& document : documents) reader.walk(document, whole);
    if (into.all.size() == before && !documents.empty() && documents[0].IsMap())
      reader.add_settings(documents[0], whole);
  } catch (const YAML::Exception& error) {
    throw InputError(
        fmt::format("{}: line {}", file.string(), error.mark.line + 1),
        fmt::format("is neither an engine's command nor YAML: {}; mend it", error.msg));
  }
}

}  // namespace moesim::detail
