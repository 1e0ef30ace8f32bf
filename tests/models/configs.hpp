// Models for tests, from the catalog or from a Hugging Face config written in the test.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "models/model.hpp"
#include "tests/support/files.hpp"

namespace moesim {

inline Model load_model(const Path& name) { return model_catalog().load<Model>(name.string()); }

// Each part has members of the config, without the outer braces, and is laid over those before it.
inline std::string config_text(const std::vector<std::string>& parts) {
  Json config = Json::object();
  for (const std::string& part : parts) config.update(parse_json("{" + part + "}", "a part"));
  return config.dump();
}

inline Model configured(const std::vector<std::string>& parts) {
  const ScratchFolder folder;
  return load_model(folder.write("m.json", config_text(parts)));
}

inline std::string config_error(const std::vector<std::string>& parts) {
  return input_error([&] { configured(parts); });
}

}  // namespace moesim
