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
    profile.engine_costs =
        engine_costs_catalog().load<EngineCosts>(detail::costs_name_of(profile.engine));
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
  fields.check(engines.contains(detail::costs_name_of(profile.engine)), "engine",
               "must be vllm, sglang, trtllm or atom");
  describe_engine_costs(fields, profile);
  fields.texts({"sources", "The files that were fitted, and versions"}, profile.sources);
  fields.object({"node_scales", "The node that was measured / a healthy one"}, profile.node_scales);
  fields.object({"own_runs", "What serving runs of your own add to the evidence"},
                profile.own_runs);
  fields.list({"kernels", "One entry for each family and format"}, profile.kernels);
  fields.list({"collectives", "One entry for each operation and transport"}, profile.collectives);
}

Catalog profile_catalog() { return {"profile", builtin_profiles()}; }

std::vector<std::string_view> detail::profile_engines() {
  return {"vllm", "sglang", "trtllm", "atom"};
}

std::string_view detail::costs_name_of(std::string_view engine) {
  return engine == "atom" && !engine_costs_catalog().contains(engine) ? "vllm" : engine;
}

}  // namespace moesim
