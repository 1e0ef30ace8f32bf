// A scenario file as JSON: bases, settings from the command line, and the paths in both.
#include "sim/scenario/document.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "sim/scenario/inheritance.hpp"
#include "workloads/traces/selections.hpp"

namespace moesim {
namespace {

constexpr std::array<std::string_view, 14> kKeysThatNameFiles{
    "base", "model", "node",   "gpu",       "fabric", "profile", "engine_costs",
    "file", "trace", "counts", "placement", "policy", "routing", "evidence_file"};

// Makes the paths in `value` absolute, so that it can join a document from another folder.
void anchor_paths(Json& value, std::string_view key, const Place& place) {
  if (value.is_structured()) {
    for (const auto& member : value.items()) anchor_paths(member.value(), member.key(), place);
    return;
  }
  if (!value.is_string() ||
      std::count(kKeysThatNameFiles.begin(), kKeysThatNameFiles.end(), key) == 0) {
    return;
  }
  const std::string name = value;
  std::error_code ignored;
  if (!name.empty() && !model_catalog().contains(name) &&
      std::filesystem::exists(place.resolve(name), ignored)) {
    value = place.resolve(name).string();
  }
}

bool is_result_document(const Json& document) {
  return document.contains("scenario") && document.contains("latency_ms");
}

// A file that moesim wrote has every key. A person leaves defaults out, and hardly sets all these.
bool is_written_in_full(const Json& document) {
  const auto has = [&](const char* key) { return document.contains(Json::json_pointer(key)); };
  return has("/format_version") && has("/deployment/kv_cache") && has("/cost/weight_copies") &&
         has("/routing/health_weights/z") && !has("/base");
}

// A scenario writes its paths absolute.
void collect_files(const Json& value, std::vector<Path>& files) {
  if (value.is_structured()) {
    for (const Json& member : value) collect_files(member, files);
  } else if (value.is_string() && value.get_ref<const std::string&>().starts_with('/')) {
    files.emplace_back(value.get<std::string>());
  }
}

// A file laid over its bases.
struct LayeredDocument {
  Json document;
  Json written = {};                 // the last base, if moesim wrote it with every default
  detail::ChangedKeys changed = {};  // since that base
};

void lay_over(LayeredDocument& layers, Json changes, const Place& place) {
  Json& whole = layers.document;
  const Json before = whole;
  detail::isolate_whole_parts(changes);
  const detail::ChangedKeys keys = detail::keys_changed_by(changes);
  detail::prepare_nodes(whole, keys, true);
  whole.erase("name");
  for (const auto& part : changes.items()) {
    if (part.value().is_null()) {
      whole.erase(part.key());
    } else {
      overlay(whole[part.key()], part.value());
    }
  }
  detail::note_carried_over(before, whole, keys, place);
  layers.changed.insert(layers.changed.end(), keys.begin(), keys.end());
}

LayeredDocument with_bases(const Path& file, int depth) {
  constexpr int kMaxBases = 16;
  const Place place{file};
  Json document = read_json(file);
  if (!document.is_object()) place.fail("must be a scenario: an object in {braces}");
  if (is_result_document(document)) document = Json(document["scenario"]);
  document.erase("$schema");
  if (depth > 0) anchor_paths(document, "", place);
  if (is_written_in_full(document)) return {.document = document, .written = document};
  if (!document.contains("base")) return {.document = document};
  if (!document["base"].is_string()) place.child("base").fail("must be another scenario's path");
  if (depth == kMaxBases) place.child("base").fail("the bases form a loop; remove one");
  LayeredDocument layers =
      with_bases(place.resolve(document["base"].get<std::string>()), depth + 1);
  document.erase("base");
  lay_over(layers, std::move(document), place);
  return layers;
}

detail::ChangedKeys keys_set_by(const std::vector<std::string>& settings) {
  detail::ChangedKeys keys;
  keys.reserve(settings.size());
  for (const std::string& setting : settings) keys.push_back(setting.substr(0, setting.find('=')));
  return keys;
}

void apply_setting(Json& document, const std::string& setting) {
  const std::size_t equals = setting.find('=');
  if (equals == std::string::npos) set_key(document, setting);  // throws, and explains the form
  const std::string path = setting.substr(0, equals);
  Json parsed;
  set_key(parsed, "value" + setting.substr(equals));
  Json& value = parsed["value"];
  // As a number, 0.20 would become 0.2.
  if (path == "deployment.engine_version" && value.is_number()) value = setting.substr(equals + 1);
  anchor_paths(value, path.substr(path.rfind('.') + 1), Place{});
  detail::prepare_nodes(document, {path}, false);
  set_key(document, path + "=" + value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

void detail::apply_settings_at(Json& document, const std::vector<std::string>& settings,
                               const Place& place) {
  if (settings.empty()) return;
  const Json before = document;
  for (const std::string& setting : settings) apply_setting(document, setting);
  note_carried_over(before, document, keys_set_by(settings), place);
}

void apply_settings(Json& document, const std::vector<std::string>& settings) {
  detail::apply_settings_at(document, settings, Place{});
}

Json detail::document_to_vary(const Path& file, const std::vector<std::string>& settings,
                              const std::vector<std::string>& varied_keys) {
  auto [document, written, changed] = with_bases(file, 0);
  apply_settings_at(document, settings, Place{file});
  for (const ChangedKeys& keys : {keys_set_by(settings), varied_keys})
    changed.insert(changed.end(), keys.begin(), keys.end());
  if (!written.is_null()) forget_derived_values(document, written, changed, Place{file});
  return document;
}

Json scenario_document(const Path& file, const std::vector<std::string>& settings) {
  return detail::document_to_vary(file, settings, {});
}

Scenario load_scenario(const Path& file, const std::vector<std::string>& settings) {
  return from_json<Scenario>(scenario_document(file, settings), Place{file});
}

Scenario parse_scenario(std::string_view text, const std::vector<std::string>& settings) {
  Json document = parse_json(text, "the scenario");
  apply_settings(document, settings);
  return from_json<Scenario>(document, Place{});
}

std::vector<Path> detail::files_named_in(Scenario scenario) {
  std::vector<Path> files;
  scenario.name.clear();
  collect_files(write_fields([&](Fields& fields) { describe(fields, scenario); }), files);
  if (std::error_code ignored; std::filesystem::is_directory(scenario.workload.trace, ignored))
    std::ranges::copy(trace_files_in(scenario.workload.trace), std::back_inserter(files));
  return files;
}

// Writing the parsed values must give the same text, which it does not once a person has added
// comments or reformatted the file.
bool detail::written_by_moesim(const Path& file) {
  const std::string text = read_file(file);
  const Json document = parse_json(text, file.string());
  return is_result_document(document) ||
         (is_written_in_full(document) && json_text(document) == text);
}

}  // namespace moesim
