#include "sim/result.hpp"

namespace moesim {

void describe(Fields& fields, Summary& summary) {
  fields.number({"mean", "The mean"}, summary.mean);
  fields.number({"p50", "The median"}, summary.p50);
  fields.number({"p95", "The 95th percentile"}, summary.p95);
  fields.number({"p99", "The 99th percentile"}, summary.p99);
  fields.number({"max", "The greatest"}, summary.max);
}

void describe(Fields& fields, RequestCounts& requests) {
  fields.integer({"arrived", "Requests that arrived: completed + rejected + unfinished"},
                 requests.arrived);
  fields.integer({"completed", "Served in full"}, requests.completed);
  fields.integer({"rejected", "Not served in full: lost to a fault, or for a reason below"},
                 requests.rejected);
  fields.integer({"unfinished", "Still in the system when the run was stopped"},
                 requests.unfinished);
  fields.integer({"too_long", "Of the rejected, those too long ever to fit"}, requests.too_long);
  fields.integer({"queue_full", "Those turned away by max_queued_requests"}, requests.queue_full);
  fields.integer({"timed_out", "Those whose clients stopped waiting"}, requests.timed_out);
  fields.integer({"cancelled", "Those that their users cancelled, which miss no SLO"},
                 requests.cancelled);
  fields.integer({"sent_again", "Clients' retries, which are not arrivals"}, requests.sent_again);
  fields.integer({"retried", "Restarts after a replica failed"}, requests.retried);
  fields.integer({"preemptions", "Times that a request lost its KV memory"}, requests.preemptions);
  fields.integer({"failed_in_trace", "Rows without a prompt or a reply, which are not simulated"},
                 requests.failed_in_trace);
}

void describe(Fields& fields, TokenCounts& tokens) {
  fields.integer({"input", "Prompt tokens of completed requests"}, tokens.input);
  fields.integer({"output", "Their output tokens"}, tokens.output);
  fields.integer({"cached", "Of the prompt tokens, those found in the prefix cache"},
                 tokens.cached);
}

void describe(Fields& fields, Throughput& throughput) {
  fields.number({"requests_per_s", "Completed requests"}, throughput.requests_per_s);
  fields.number({"input_tokens_per_s", "Their prompt tokens"}, throughput.input_tokens_per_s);
  fields.number({"output_tokens_per_s", "Their output tokens"}, throughput.output_tokens_per_s);
  fields.number({"images_per_s",
                 "Of a vision model, where an image also counts as one request and one token"},
                throughput.images_per_s);
}

void describe(Fields& fields, Latencies& latency) {
  fields.object({"ttft", "From arrival to the first token"}, latency.ttft);
  fields.object({"tpot", "(e2e - ttft) / (output tokens - 1), for each request"}, latency.tpot);
  fields.object({"itl", "Gaps between streamed chunks, over all requests"}, latency.itl);
  fields.object({"e2e", "From arrival to the last token"}, latency.e2e);
  fields.object({"queue", "From arrival to the start of its first step"}, latency.queue);
}

void describe(Fields& fields, Goodput& goodput) {
  fields.number(
      {"share",
       "The share of requests that met the limits, of those that ended and were not cancelled"},
      goodput.share);
  fields.number({"requests_per_s", "Requests that met the limits"}, goodput.requests_per_s);
  fields.number({"output_tokens_per_s", "Their output tokens"}, goodput.output_tokens_per_s);
}

void describe(Fields& fields, KvTierResult& tier) {
  fields.text({"name", "gpu, host, ssd or store"}, tier.name);
  fields.number({"capacity_gb", "Over the whole deployment"}, tier.capacity_gb);
  fields.integer({"hit_tokens", "Of tokens.cached, those that were found there"}, tier.hit_tokens);
  fields.number({"hit_rate", "hit_tokens / tokens.input"}, tier.hit_rate);
  fields.number({"loaded_gb", "Read from it"}, tier.loaded_gb);
  fields.number({"written_gb", "Written to it"}, tier.written_gb);
  fields.number({"skipped_gb", "Not written, as its links were too far behind"}, tier.skipped_gb);
  fields.number({"capex_usd", "To buy that much; 0 for the GPUs' own"}, tier.capex_usd);
}

void describe(Fields& fields, LinkUser& user) {
  fields.text({"cargo", "collectives, weights, kv_hand_off, kv_loads or kv_writes"}, user.cargo);
  fields.integer({"replica", "Its index in replicas; absent for moves of experts"}, user.replica);
  fields.number({"share", "Its share of the link's bytes"}, user.share);
}

void describe(Fields& fields, LinkResult& link) {
  fields.text({"name", "With its direction: in is towards the GPUs"}, link.name);
  fields.number({"gb_per_s", "The mean over the run"}, link.gb_per_s);
  fields.number({"utilisation", "That, as a share of its rate"}, link.utilisation);
  fields.list({"users", "Up to four sources of traffic, the largest first"}, link.users);
}

void describe(Fields& fields, AutoscalingResult& scaling) {
  fields.integer({"starts", "Replicas that were started"}, scaling.starts);
  fields.integer({"stops", "Replicas that were drained and stopped"}, scaling.stops);
  fields.number({"mean_replicas", "The mean number of replicas in service, over all pools"},
                scaling.mean_replicas);
  fields.number({"mean_start_s", "From asking for a replica until it took requests"},
                scaling.mean_start_s);
  fields.number({"hourly_gpu_hours", "Rented by the hour, during the run"},
                scaling.hourly_gpu_hours);
}

void describe(Fields& fields, GroupResult& group) {
  fields.text({"name", "The class or tier"}, group.name);
  fields.integer({"completed", "Its completed requests"}, group.completed);
  fields.object({"ttft_ms", "Their time to the first token"}, group.ttft_ms);
  fields.object({"e2e_ms", "Their time to the last token"}, group.e2e_ms);
  fields.object({"tpot_ms", "Their time for each further token"}, group.tpot_ms);
  fields.object({"goodput", "Of a class, if the SLO limits a latency"}, group.goodput);
}

void describe(Fields& fields, RoutingResult& routing) {
  fields.integer({"assignments", "Token-expert assignments asked for, over all MoE layers"},
                 routing.assignments);
  fields.integer({"rerouted", "Of those, taken by another expert"}, routing.rerouted);
  fields.integer({"dropped", "Of those, taken by none"}, routing.dropped);
  fields.number({"drop_rate", "dropped / assignments"}, routing.drop_rate);
  fields.number(
      {"token_drop_rate", "The share of tokens in a layer that had an assignment dropped"},
      routing.token_drop_rate);
  fields.integer({"tokens_unserved", "Times that a token lost all its routed experts in a layer"},
                 routing.tokens_unserved);
  fields.number({"gate_weight_moved", "The share of gate weight that went to another expert"},
                routing.gate_weight_moved);
  fields.number({"gate_weight_lost", "The share that was dropped: a proxy for damage"},
                routing.gate_weight_lost);
  fields.number({"capacity_used", "Assignments served / the experts' capacity; 0 without one"},
                routing.capacity_used);
  fields.number({"experts_touched_mean", "Distinct experts with work, in one layer of one batch"},
                routing.experts_touched_mean);
  fields.number({"load_cv", "Deviation / mean of expert load over the run; a mean over layers"},
                routing.load_cv);
  fields.number({"gpu_imbalance", "Max / mean of GPU load over the run; a mean over layers"},
                routing.gpu_imbalance);
  fields.number({"step_imbalance", "The same within one step, which is what a layer waits for"},
                routing.step_imbalance);
  fields.integer({"idle_experts", "Experts, over all layers, with under 1% of an even share"},
                 routing.idle_experts);
  fields.group(
      {"health", "The router's health, on a sample of tokens and layers"}, [&](Fields& health) {
        health.number({"balance_hard", "E sum(P f): 1 when even"}, routing.health.balance_hard);
        health.number({"balance_soft", "E sum(P^2)"}, routing.health.balance_soft);
        health.number({"z_loss", "The mean of logsumexp(logits)^2"}, routing.health.z_loss);
        health.number({"entropy", "The mean of -sum(p ln p): ln E when even"},
                      routing.health.entropy);
        health.number({"total", "Their sum with the routing's health_weights"}, routing.health_loss,
                      kAnyNumber);
        health.text({"verdict", "stable, uneven, overloaded or collapsed; empty for a dense model"},
                    routing.health_verdict);
      });
}

void describe(Fields& fields, Counters& counters) {
  fields.integer({"soft_selections", "Extra experts taken by soft selection"},
                 counters.soft_selections);
  fields.integer({"window_groups", "Groups that windowed batching released"},
                 counters.window_groups);
  fields.integer({"packs", "Packs that clients sent"}, counters.packs);
  fields.integer({"fill_tokens", "Low-tier prompt tokens run in spare capacity"},
                 counters.fill_tokens);
  fields.integer({"pinned_requests", "Requests pinned to a group of experts"},
                 counters.pinned_requests);
  fields.integer({"heated_requests", "Requests whose temperature was raised"},
                 counters.heated_requests);
  fields.number({"route_cache_hit_rate", "Tokens that reused a route / all tokens"},
                counters.route_cache_hit_rate);
  fields.integer({"route_cache_clears", "Changes of topic that cleared a route cache"},
                 counters.route_cache_clears);
  fields.integer({"expert_loads", "Experts loaded on demand"}, counters.expert_loads);
  fields.integer({"stand_ins", "Assignments served by a stand-in"}, counters.stand_ins);
  fields.integer({"lost_to_faults", "Assignments sent to an expert that had stopped"},
                 counters.lost_to_faults);
  fields.integer({"rebalances", "Times that experts were placed anew"}, counters.rebalances);
  fields.number({"rebalanced_gb", "The weights that this moved"}, counters.rebalanced_gb);
  fields.number({"kv_transferred_gb", "KV cache sent from the prefill pool"},
                counters.kv_transferred_gb);
  fields.number({"cold_load_s", "Time to load the weights at a cold start"}, counters.cold_load_s);
  fields.integer(
      {"kv_recomputed_tokens", "Found in a tier of KV, but quicker to compute than to load"},
      counters.kv_recomputed_tokens);
}

void describe(Fields& fields, MemoryResult& memory) {
  fields.number({"peak_gb_per_gpu", "The fullest GPU: the sum of the next four"},
                memory.peak_gb_per_gpu);
  fields.number({"weights_gb", "Its weights"}, memory.weights_gb);
  fields.number({"activations_gb", "Its activations, for the largest step allowed"},
                memory.activations_gb);
  fields.number({"buffers_gb", "Its CUDA context, graphs and communication buffers"},
                memory.buffers_gb);
  fields.number({"kv_peak_gb", "The most KV cache that its requests held"}, memory.kv_peak_gb);
  fields.number({"kv_capacity_gb", "What the engine sets aside for KV cache"},
                memory.kv_capacity_gb);
  fields.integer(
      {"kv_capacity_tokens", "The KV capacity of an attention rank, as the engine's log counts it"},
      memory.kv_capacity_tokens);
  fields.number({"gpu_gb", "What the GPU has"}, memory.gpu_gb);
}

void describe(Fields& fields, ReplicaResult& replica) {
  fields.text({"pool", "main or prefill"}, replica.pool);
  fields.integer({"first_gpu", "Its GPUs are numbered from this one"}, replica.first_gpu);
  fields.integer({"gpus", "How many it has"}, replica.gpus);
  fields.integer({"steps", "Steps that it ran"}, replica.steps);
  fields.number({"busy_share", "Of its GPUs' time, the share spent in steps"}, replica.busy_share);
  fields.number({"power_share", "Where their mean draw lies from idle_w (0) to busy_w (1)"},
                replica.power_share);
  fields.number({"nvlink_gb_per_s", "What its average GPU sent to its NVLink peers"},
                replica.nvlink_gb_per_s);
  fields.number({"nvlink_share", "That, as a share of the link's rate"}, replica.nvlink_share);
  fields.number({"network_gb_per_s", "What it sent to other nodes"}, replica.network_gb_per_s);
  fields.number({"network_share", "That, as a share of its NIC's rate"}, replica.network_share);
  fields.number({"pcie_gb_per_s",
                 "What its collectives sent to GPUs of its own node that NVLink does not reach"},
                replica.pcie_gb_per_s);
  fields.number({"pcie_share", "That, as a share of its PCIe link's rate"}, replica.pcie_share);
  fields.number({"kv_peak_share", "The most that a rank used of its KV memory"},
                replica.kv_peak_share);
  fields.numbers({"rank_load", "Each expert-parallel rank's assignments / the mean"},
                 replica.rank_load);
}

void describe(Fields& fields, Series& series) {
  fields.number({"interval_s", "The time that each value covers"}, series.interval_s);
  fields.numbers({"arrivals_per_s", "Requests that arrived"}, series.arrivals_per_s);
  fields.numbers({"completions_per_s", "Requests that were completed"}, series.completions_per_s);
  fields.numbers({"rejections_per_s", "Requests that were rejected"}, series.rejections_per_s);
  fields.numbers({"in_system", "Requests queued or running, at the interval's end"},
                 series.in_system);
  fields.numbers({"running", "Requests in a running batch, on average"}, series.running);
  fields.numbers({"ttft_mean_ms", "Of the requests completed"}, series.ttft_mean_ms);
  fields.numbers({"e2e_mean_ms", "Of the requests completed"}, series.e2e_mean_ms);
  fields.numbers({"e2e_max_ms", "Of the requests completed"}, series.e2e_max_ms);
  fields.numbers({"drop_rate", "Of the assignments asked for"}, series.drop_rate);
  fields.numbers({"busy_share", "Of all GPUs' time"}, series.busy_share);
  fields.numbers({"replicas", "The mean number of replicas in service; empty without autoscaling"},
                 series.replicas);
}

void describe(Fields& fields, Incident& incident) {
  fields.number({"at_s", "When it struck"}, incident.at_s);
  fields.text({"kind", "The fault's kind"}, incident.kind);
  fields.text({"target", "What it struck"}, incident.target);
  fields.number({"duration_s", "How long it lasted, if it ended"}, incident.duration_s);
  fields.number({"slowdown", "Its factor on time, if it only slowed"}, incident.slowdown);
}

void describe(Fields& fields, SloCheck& check) {
  fields.text({"key", "The limit's key"}, check.key);
  fields.number({"limit", "The limit"}, check.limit);
  fields.number({"value", "What the run gave"}, check.value);
  fields.flag({"met", "Whether that is within the limit"}, check.met);
  fields.text(
      {"source", "Where the value comes from: run (the whole of it), steady_state or long_run"},
      check.source);
  fields.number({"error", "Of a steady value, as in steady_state.error_ms; otherwise 0"},
                check.error);
}

void describe(Fields& fields, Finding& finding) {
  fields.text({"symptom", "What looks wrong"}, finding.symptom);
  fields.text({"cause", "Why"}, finding.cause);
  fields.text({"evidence", "The figures that show it"}, finding.evidence);
  fields.text({"remedy", "From moesim run, the changes that were simulated and helped, if any"},
              finding.remedy);
}

void describe(Fields& fields, Remedy& remedy) {
  fields.texts({"settings", "Each as --set takes it, on this result"}, remedy.settings);
  fields.text({"symptom", "The finding that it helps"}, remedy.symptom);
  fields.text({"effect", "The change and what it did, in words"}, remedy.effect);
  fields.text({"figure", "What it improved, such as tpot_p95_ms"}, remedy.figure);
  fields.number({"before", "That figure without the change"}, remedy.before);
  fields.number({"after", "That figure with the change"}, remedy.after);
  fields.flag({"cures", "It keeps up and meets the SLO, where the scenario does not"},
              remedy.cures);
  fields.integer({"more_gpus", "The extra GPUs that the change takes"}, remedy.more_gpus,
                 kAnyNumber);
}

void describe(Fields& fields, SteadyState& steady) {
  fields.flag({"reached", "The system had filled, and its backlog held level in the window"},
              steady.reached);
  fields.flag({"too_short", "The run ended before it could tell"}, steady.too_short);
  fields.flag({"at_peak", "The rate was held at the peak of the daily cycle"}, steady.at_peak);
  fields.number({"from_s", "The end of the warm-up; if not reached, half way to to_s"},
                steady.from_s);
  fields.number({"to_s", "The end of the window, just before the arrivals stop"}, steady.to_s);
  fields.text({"slowest", "What takes longest to settle, such as a session"}, steady.slowest);
  fields.number({"needed_s", "The shortest run in which it settles; 0 if no request had ended"},
                steady.needed_s);
  fields.integer({"completed", "Requests that ended in the window, which give its figures"},
                 steady.completed);
  fields.number({"sessions_per_s", "The rate, where an arrival is a session of several turns"},
                steady.sessions_per_s);
  fields.number({"offered_requests_per_s", "What an open loop asks for, counting every turn"},
                steady.offered_requests_per_s);
  fields.number({"sustained_requests_per_s", "If overloaded, what was served while a queue stood"},
                steady.sustained_requests_per_s);
  fields.object({"throughput", "In the window"}, steady.throughput);
  fields.object({"goodput", "In the window"}, steady.goodput);
  fields.object({"latency_ms", "In the window"}, steady.latency_ms);
  fields.object({"error_ms",
                 "Half of each latency's 95% interval by batch means: chance alone, not the "
                 "model's error. 0 for max"},
                steady.error_ms);
  fields.number({"drop_rate", "In the window"}, steady.drop_rate);
  fields.number({"drop_rate_error", "As error_ms"}, steady.drop_rate_error);
  fields.number({"rejected_share", "Of the requests that ended in the window"},
                steady.rejected_share);
  fields.number({"prefix_hit_rate", "In the window"}, steady.prefix_hit_rate);
  fields.number({"busy_share", "In the window"}, steady.busy_share);
  fields.object({"cost", "At the window's throughput"}, steady.cost);
  fields.number({"cycle_usd_per_million_output_tokens",
                 "If at_peak: that cost over the whole cycle's tokens"},
                steady.cycle_usd_per_million_output_tokens);
}

namespace {

void describe_parts(Fields& fields, const StepTime& time) {
  for (const StepPart& part : kStepParts) {
    double ms = in_ms(time.*part.time);
    fields.number({part.name, part.help}, ms);
  }
}

void describe_time(Fields& fields, Result& result) {
  fields.group(
      {"time_ms", "Where the average completed request's time went; they add up to its e2e"},
      [&](Fields& inner) {
        inner.number({"queue", "Before its first step"}, result.latency_ms.queue.mean);
        describe_parts(inner, result.request_time);
        double between_ms = in_ms(result.between_steps);
        inner.number({"between_steps",
                      "After its first step, but in none: KV in transit, a pipeline's "
                      "turn, preemption and faults"},
                     between_ms);
      });
  fields.group({"step_ms", "The average step"},
               [&](Fields& inner) { describe_parts(inner, result.step_time); });
  fields.number({"tokens_per_step", "Its tokens, over all ranks"}, result.tokens_per_step);
}

void describe_evidence(Fields& fields, EvidenceResult& evidence) {
  fields.group({"step_ms", "The average step's three layers, which add up to it"}, [&](Fields& ms) {
    ms.number({"physics", "The kernels' formulas and the engine's assumed costs"},
              evidence.physics_ms);
    ms.number({"corrections", "What kernel measurements add"}, evidence.corrections_ms, kAnyNumber);
    ms.number({"serving", "What serving runs add"}, evidence.serving_ms, kAnyNumber);
  });
  fields.group({"factors", "From serving runs, on each term of the main pool"}, [&](Fields& each) {
    for (std::size_t i = 0; i < detail::term::kCount; ++i)
      each.number({detail::kTermLabels[i].name, detail::kTermLabels[i].help}, evidence.factors[i]);
  });
  fields.text({"nearest", "The measured runs that are most like this one"}, evidence.nearest);
  fields.number({"step_error", "Four in five real systems have steps within this share of these"},
                evidence.step_error);
  fields.flag({"cliff", "Steps that much slower would multiply the time to the first token"},
              evidence.cliff);
  fields.text({"narrowed_by", "The one measurement that would narrow the intervals most"},
              evidence.narrowed_by);
}

void describe_intervals(Fields& fields, const std::map<std::string, Interval>& intervals) {
  for (const auto& [path, interval] : intervals) {
    std::vector<double> ends{interval.low, interval.high};
    fields.numbers({path, ""}, ends);
  }
}

}  // namespace

void describe(Fields& fields, Result& result) {
  int version = kFormatVersion;
  fields.integer({"format_version", "The version of this format"}, version);
  fields.flag({"interrupted", "The run was stopped early, and this result is partial"},
              result.interrupted);
  fields.flag({"overloaded", "The offered rate, or its daily peak, cannot be sustained"},
              result.overloaded);
  fields.object({"launch", "Whether the engine would start this deployment"}, result.launch);
  fields.group({"slo", "The scenario's limits"}, [&](Fields& slo) {
    slo.flag({"met", "All checks are met, in a run that ended and was not overloaded"},
             result.slo.met);
    slo.list({"checks", "Each limit beside its value"}, result.slo.checks);
  });
  fields.object({"requests", "What became of the requests"}, result.requests);
  fields.object({"tokens", "Token counts; recomputed tokens count once"}, result.tokens);
  fields.number({"duration_s", "From the first arrival to the last finish"}, result.duration_s);
  fields.integer({"steps", "Engine steps, over all replicas"}, result.steps);
  fields.object({"throughput", "The throughput of the whole deployment"}, result.throughput);
  fields.object(
      {"goodput",
       "Requests that were within the SLO's limits on TTFT, TPOT and e2e, if it has any. "
       "For each, the loosest limit of the request's class counts, or else of the whole SLO"},
      result.goodput);
  fields.object({"latency_ms", "Of completed requests, as vllm bench serve defines them"},
                result.latency_ms);
  fields.list({"classes", "Latency by request class, where there are several"}, result.classes);
  fields.list({"tiers", "Latency by priority tier, where there are several"}, result.tiers);
  fields.number({"prefix_hit_rate", "tokens.cached / tokens.input"}, result.prefix_hit_rate);
  fields.list({"kv_tiers", "With kv_offload: the GPUs' cache, and each tier below it"},
              result.kv_tiers);
  fields.object({"autoscaling", "What the autoscaler did"}, result.autoscaling);
  fields.object({"steady_state", "The run without its warm-up and its drain"}, result.steady_state);
  fields.object({"long_run",
                 "If the run is too short to judge: the steady state of a longer run of the same "
                 "load, held at its peak"},
                result.long_run);
  fields.group({"intervals", "80% intervals as [low, high], by a figure's path"},
               [&](Fields& inner) { describe_intervals(inner, result.intervals); });
  fields.group({"evidence", "Where the times come from, and how far to trust them"},
               [&](Fields& inner) { describe_evidence(inner, result.evidence); });
  describe_time(fields, result);
  fields.object({"activation_rate", "Parameters that a token used / all parameters"},
                result.activation_rate);
  fields.object({"step_activation_rate", "Parameters that a step read / all parameters"},
                result.step_activation_rate);
  fields.object({"routing", "Expert load, re-routing and drops"}, result.routing);
  fields.object({"counters", "What each control and mechanism did"}, result.counters);
  fields.object({"memory", "GPU memory use; a GB is 10^9 bytes"}, result.memory);
  fields.object({"cost", "For the GPUs in use"}, result.cost);
  fields.number({"busy_share", "Of all GPUs' time, the share spent in steps"}, result.busy_share);
  fields.list({"diagnosis", "Symptoms, with their causes"}, result.diagnosis);
  fields.list({"remedies", "From moesim run: changes that were simulated and helped, best first"},
              result.remedies);
  fields.texts({"warnings", "Reasons to doubt the result"}, result.warnings);
  fields.texts({"kernel_warnings",
                "Every time that is borrowed or extrapolated; warnings has one line for all"},
               result.kernel_warnings);
  fields.list({"replicas", "The use of each replica"}, result.replicas);
  fields.list({"links", "The busiest links first, with up to three of each kind"}, result.links);
  fields.list({"incidents", "The first 1,000 faults that struck"}, result.incidents);
  fields.object({"series", "Results over time"}, result.series);
  fields.object({"scenario", "With every default filled in; it runs again to the same result"},
                result.scenario);
}

}  // namespace moesim
