#include "hardware/profile.hpp"

namespace moesim {

std::span<const EmbeddedFile> builtin_profiles();

namespace {

void describe_engine_costs(Fields& fields, Profile& profile) {
  const Key key{"engine_costs", "A catalog name, a file or an object; by default the engine's"};
  if (!fields.reading() && !profile.engine_costs_name.empty()) {
    return fields.text(key, profile.engine_costs_name);
  }
  if (fields.reading() && !fields.present(key.name, true)) {
    profile.engine_costs = engine_costs_catalog().load<EngineCosts>(profile.engine);
  }
  fields.object(key, profile.engine_costs, engine_costs_catalog().expander());
}

}  // namespace

void describe(Fields& fields, Profile& profile) {
  int version = 1;
  fields.integer({"format_version", "1"}, version, {1, 1e9});
  fields.check(version == 1, "format_version", "is from a newer moesim; upgrade, or fit again");
  fields.text({"name", "For reports"}, profile.name);
  fields.text(required("gpu", "The name of the GPU that was measured"), profile.gpu);
  fields.text({"engine", "The engine whose kernels were measured"}, profile.engine);
  const Catalog engines = engine_costs_catalog();
  fields.check(engines.contains(profile.engine), "engine", "must be vllm, sglang or trtllm");
  describe_engine_costs(fields, profile);
  fields.texts({"sources", "The files that were fitted, and versions"}, profile.sources);
  fields.list({"kernels", "One entry for each family and format"}, profile.kernels);
  fields.list({"collectives", "One entry for each operation and transport"}, profile.collectives);
}

Catalog profile_catalog() { return {"profile", builtin_profiles()}; }

Profile default_profile(const Gpu& gpu, std::string_view engine) {
  const Catalog catalog = profile_catalog();
  const std::string suffix = engine == "atom" ? "-vllm" : "-" + std::string(engine);
  for (const std::string& name : {gpu.name + suffix, gpu.profile_fallback() + suffix}) {
    if (catalog.contains(name)) return catalog.load<Profile>(name);
  }
  return catalog.load<Profile>("h100" + suffix);
}

}  // namespace moesim
