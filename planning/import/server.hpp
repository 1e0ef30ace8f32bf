// The servers that a user's files describe.
#pragma once

#include <optional>

#include "core/files.hpp"
#include "planning/import/flags.hpp"
#include "sim/scenario/deployment.hpp"

namespace moesim::detail {

struct Server {
  std::string origin;               // a file, and perhaps a line
  std::optional<Engine> engine;     // a config alone does not name it
  Flags flags;                      // with the variables that engines read
  std::optional<Phase> phase = {};  // where a name tells it, such as "prefill.yaml"
  int copies = 1;
  bool from_log = false;
  bool lists_defaults = false;  // so a setting that it gives need not be the user's choice
  std::optional<std::int64_t> kv_tokens = {};
};

struct Router {
  std::string policy;
  std::map<Phase, int> servers;
};

struct Servers {
  std::vector<Server> all;
  std::optional<Router> router;
  std::string notes;  // comments, images and lines of logs, which may name a version or a GPU
  Warnings warnings;
};

// Tells scripts, YAML and logs apart by their content. A config is laid under the command that
// names it.
Servers read_servers(const std::vector<Path>& files);

// Each adds what it finds in one file's text.
void read_script(const std::string& text, const Path& file,
                 const std::map<std::string, std::string>& variables, Servers& into);
void read_config(const std::string& text, const Path& file, Servers& into);
// False if the text is no start-up log.
bool read_startup_log(const std::string& text, const Path& file, Servers& into);

// TensorRT-LLM lets its config change the command's flags, and the others the other way round.
void add_config(const Flags& config, Server& server);
// In UTF-8, with plain line ends and spaces and no colours, however it was saved.
std::string read_text(const Path& file);

// By the word "prefill" or "decode" in it.
std::optional<Phase> phase_named_in(std::string_view name);

}  // namespace moesim::detail
