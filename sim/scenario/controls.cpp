#include "sim/scenario/controls.hpp"

namespace moesim {

void describe(Fields& fields, WindowedBatching& window) {
  fields.number({"scan_ms", "Time between scans of the queue"}, window.scan_ms, {0.01, 1e7});
  fields.integer({"length_difference", "Prompts in a group differ by fewer tokens than this"},
                 window.length_difference, {1, 1e9});
  fields.integer({"min_requests", "A group this large is released"}, window.min_requests, {1, 1e6});
  fields.integer({"max_requests", "The largest group"}, window.max_requests, {1, 1e6});
  fields.number({"max_wait_ms", "A smaller group is released once a member has waited this long"},
                window.max_wait_ms, {0, 1e7});
  fields.check(window.min_requests <= window.max_requests, "min_requests",
               "is more than \"max_requests\"; lower it");
}

void describe(Fields& fields, Packing& packing) {
  fields.integer({"short_tokens", "Prompts up to this long are packed"}, packing.short_tokens,
                 {1, 1e9});
  fields.integer({"pack_tokens", "A pack is sent on reaching this length"}, packing.pack_tokens,
                 {1, 1e9});
  fields.number({"max_wait_ms", "Or when its first request has waited this long"},
                packing.max_wait_ms, {0, 1e7});
}

void describe(Fields& fields, Pinning& pinning) {
  fields.integer({"above_tokens", "Longer prompts are pinned"}, pinning.above_tokens);
  fields.integer({"group_experts", "Experts in a group"}, pinning.group_experts, {1, 1e6});
}

void describe(Fields& fields, DynamicTemperature& dynamic) {
  fields.integer({"repeats", "Successive tokens with one best expert in the first MoE layer"},
                 dynamic.repeats, {2, 1e6});
  fields.number({"temperature", "The request's temperature from then on"}, dynamic.temperature,
                {0.01, 100});
}

void describe(Fields& fields, RouteCacheSettings& cache) {
  fields.integer({"tokens", "A conversation's last tokens that are kept"}, cache.tokens,
                 {1, 10000});
  fields.number({"similarity", "A token more like one of them reuses its route"}, cache.similarity,
                kFraction);
  fields.number({"clear_below", "A turn less like the one before clears the cache; 0 never does"},
                cache.clear_below, kFraction);
  fields.number({"zipf_exponent", "Of the frequencies of the model's vocabulary"},
                cache.zipf_exponent, {0, 10});
}

void describe(Fields& fields, Controls& controls) {
  fields.flag({"priority_tiers", "Admit high before medium before low, and preempt in reverse"},
              controls.priority_tiers);
  fields.object({"windowed_batching", "Hold requests, and release them in groups of like length"},
                controls.windowed_batching);
  fields.object({"packing", "Clients join short prompts, to be prefilled together"},
                controls.packing);
  fields.flag({"spare_capacity_fill", "Low-tier prompts run only in the experts' unused capacity"},
              controls.spare_capacity_fill);
  fields.check(!controls.spare_capacity_fill || controls.priority_tiers, "spare_capacity_fill",
               "takes its work from the low tier; set \"priority_tiers\": true");
  fields.object({"pinning", "Long requests each route within one group of experts"},
                controls.pinning);
  fields.object({"dynamic_temperature",
                 "Raise the routing temperature of a request that keeps choosing one expert"},
                controls.dynamic_temperature);
  fields.object({"route_cache", "Reuse the route of a similar recent token"}, controls.route_cache);
}

}  // namespace moesim
