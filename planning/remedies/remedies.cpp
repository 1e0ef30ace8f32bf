#include "planning/remedies/remedies.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>

#include "planning/remedies/candidates.hpp"
#include "sim/metrics/slo_checks.hpp"
#include "sim/run_options.hpp"
#include "sim/scenario/inheritance.hpp"

namespace moesim {
namespace {

using detail::Settings;

constexpr double kLeastGain = 1.1;  // a judgement: less may be chance, and is not worth a change
constexpr std::size_t kMostRemedies = 3;
// A run that took more work than this, about 10 CPU-seconds, is cut short for its remedies.
constexpr double kMostWork = 2e7;
constexpr std::string_view kSustained = "sustained_requests_per_s";

Json document_of(Scenario scenario) {
  return write_fields([&](Fields& fields) { describe(fields, scenario); });
}

// As `moesim run result.json --set ...` would. Nothing if the scenario refuses the change, or the
// run was stopped.
std::optional<Result> simulate_changed(const Scenario& resolved, const Settings& settings,
                                       const std::function<bool()>& stopped) {
  try {
    const Json written = document_of(resolved);
    Json document = written;
    apply_settings(document, settings);
    detail::ChangedKeys keys;
    keys.reserve(settings.size());
    for (const std::string& setting : settings)
      keys.push_back(setting.substr(0, setting.find('=')));
    detail::forget_derived_values(document, written, keys, {});
    const auto scenario = from_json<Scenario>(document, {});
    detail::Searcher observer(stopped);
    Result result =
        detail::simulate_with(scenario, observer, detail::usual_options(scenario.workload));
    if (!result.interrupted) return result;
  } catch (const InputError&) {  // such as a layout that does not fit
  }
  return {};
}

// Without those that only repeat what the scenario says.
Settings real_changes(const Scenario& resolved, Settings settings) {
  const Json before = document_of(resolved);
  std::erase_if(settings, [&](const std::string& setting) {
    Json after = before;
    apply_settings(after, {setting});
    return after == before;
  });
  return settings;
}

// `key` is one of the SLO's, or kSustained.
double figure_of(const Result& result, std::string_view key) {
  const SteadyState& steady = result.lasting();
  if (key == kSustained)
    return steady.sustained_requests_per_s.value_or(steady.offered_requests_per_s.value_or(0));
  const auto check = std::ranges::find(result.slo.checks, key, &SloCheck::key);
  if (check != result.slo.checks.end()) return check->value;
  const SteadyState judged{.latency_ms = judged_latencies(result),
                           .drop_rate = result.routing.drop_rate};
  return service_checks({{{std::string(key), 0}}}, judged).at(0).value;
}

// The figure that a remedy must improve; empty if the symptom has none.
std::string figure_for(const Finding& finding, const Result& result) {
  const auto worst_missed = [&](std::initializer_list<std::string_view> latencies,
                                const char* otherwise) {
    const SloCheck* worst = nullptr;
    for (const SloCheck& check : result.slo.checks) {
      const auto names = [&](std::string_view latency) {
        return detail::limited_figure(check.key).starts_with(latency);
      };
      if (!check.met && std::ranges::any_of(latencies, names) &&
          (worst == nullptr || slo_pressure(check) > slo_pressure(*worst)))
        worst = &check;
    }
    return worst != nullptr ? worst->key : otherwise;
  };
  const std::string& symptom = finding.symptom;
  if (symptom == "overload") return std::string(kSustained);
  if (symptom == "slow first token") return worst_missed({"ttft"}, "ttft_p95_ms");
  if (symptom == "slow replies") return worst_missed({"tpot", "itl", "e2e"}, "e2e_p95_ms");
  if (symptom == "slow steps" || symptom == "idle GPUs") return "e2e_mean_ms";
  if (symptom == "P99 spike") {
    const Latencies& latency = judged_latencies(result);
    return latency.tpot.p99 * latency.e2e.p50 > latency.e2e.p99 * latency.tpot.p50 ? "tpot_p99_ms"
                                                                                   : "e2e_p99_ms";
  }
  return symptom.starts_with("drop rate") ? "drop_rate" : "";
}

double gain_of(const Remedy& remedy) {
  constexpr double kTiny = 1e-9;
  const double ratio = (remedy.before + kTiny) / (remedy.after + kTiny);
  return remedy.figure == kSustained ? 1 / ratio : ratio;
}

// Such as "TPOT P95 186 to 34 ms".
std::string change_text(std::string_view key, double before, double after) {
  const auto digits = [](double value) {
    return value < 99.5 ? fmt::format("{:.3g}", value) : fmt::format("{:.0f}", value);
  };
  if (key == kSustained)
    return fmt::format("{} to {} requests/s sustained", digits(before), digits(after));
  if (key == "drop_rate")
    return fmt::format("drop rate {}% to {}%", digits(100 * before), digits(100 * after));
  if (const std::string_view owner = detail::limited_class(key); !owner.empty())
    return fmt::format("{}'s {}", owner, change_text(detail::limited_figure(key), before, after));
  std::string name(key.substr(0, key.rfind('_')));
  const std::size_t gap = name.find('_');
  name[gap] = ' ';
  std::transform(name.begin(), name.ends_with("mean") ? name.begin() + gap : name.end(),
                 name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return fmt::format("{} {} to {} ms", name, digits(before), digits(after));
}

std::string effect_text(const Remedy& remedy, const Result& before, const Result& after) {
  std::vector<std::string> changes;
  for (std::string setting : remedy.settings) {
    if (setting.starts_with("deployment.")) setting.erase(0, setting.find('.') + 1);
    setting[setting.find('=')] = ' ';
    changes.push_back(std::move(setting));
  }
  const bool catches_up = before.overloaded && !after.overloaded;
  std::vector<std::string> effects{remedy.figure == kSustained && catches_up
                                       ? "keeps up"
                                       : change_text(remedy.figure, remedy.before, remedy.after)};
  for (const SloCheck& check : before.slo.checks) {
    if (!check.met && check.key != remedy.figure && check.key.ends_with("_ms") && !after.overloaded)
      effects.push_back(change_text(check.key, check.value, figure_of(after, check.key)));
  }
  std::string text = fmt::format("{}: {}", fmt::join(changes, ", "), fmt::join(effects, ", "));
  if (remedy.more_gpus > 0)
    text += fmt::format(", on {} more GPU{}", remedy.more_gpus, remedy.more_gpus > 1 ? "s" : "");
  if (after.overloaded) return text + "; still overloaded";
  if (before.slo.met) return text;
  return text + (after.slo.met ? "; meets the SLO" : "; still misses the SLO");
}

bool does_harm(const Result& before, const Result& after) {
  if (after.launch.reasons.size() > before.launch.reasons.size()) return true;
  if (after.overloaded && !before.overloaded) return true;
  if (after.requests.too_long > 0 && before.requests.too_long == 0) return true;
  return !before.overloaded && std::ranges::any_of(after.slo.checks, [&](const SloCheck& check) {
    const auto earlier = std::ranges::find(before.slo.checks, check.key, &SloCheck::key);
    return !check.met && (earlier == before.slo.checks.end() || earlier->met ||
                          slo_pressure(check) > kLeastGain * slo_pressure(*earlier));
  });
}

int gpus_of(const Result& result) {
  int gpus = 0;
  for (const ReplicaResult& replica : result.replicas) gpus += replica.gpus;
  return gpus;
}

// For the first of the findings that the change helps.
std::optional<Remedy> as_remedy(const Settings& settings, const Result& before,
                                const Result& after) {
  if (does_harm(before, after)) return {};
  const auto sound = [](const Result& result) { return result.slo.met && !result.overloaded; };
  for (const Finding& finding : before.diagnosis) {
    Remedy remedy{settings, finding.symptom, {}, figure_for(finding, before)};
    if (remedy.figure.empty()) continue;
    remedy.before = figure_of(before, remedy.figure);
    remedy.after = figure_of(after, remedy.figure);
    remedy.cures = sound(after) && !sound(before);
    remedy.more_gpus = gpus_of(after) - gpus_of(before);
    if (gain_of(remedy) < (remedy.cures ? 1 : kLeastGain)) continue;
    remedy.effect = effect_text(remedy, before, after);
    return remedy;
  }
  return {};
}

// A cure comes first, then what needs no more GPUs, then the earlier finding, then the greater
// gain. The gain is divided by kLeastGain for each setting changed, which favours simple remedies.
void rank(std::vector<Remedy>& remedies, const std::vector<Finding>& findings) {
  std::ranges::stable_sort(remedies, {}, [&](const Remedy& remedy) {
    return std::tuple{
        !remedy.cures, std::max(0, remedy.more_gpus),
        std::ranges::find(findings, remedy.symptom, &Finding::symptom) - findings.begin(),
        -gain_of(remedy) / std::pow(kLeastGain, remedy.settings.size())};
  });
  remedies.resize(std::min(remedies.size(), kMostRemedies));
}

}  // namespace

void try_remedies(Result& result, const Progress& progress, const std::function<bool()>& stopped) {
  for (Finding& finding : result.diagnosis) finding.remedy.clear();
  if (result.interrupted) return;
  std::vector<Settings> changes = detail::candidate_remedies(result);
  if (changes.empty()) return;

  Scenario scenario = result.scenario;
  std::optional<Result> shortened;
  if (result.detail.work > kMostWork && !scenario.workload.open_ended()) {
    const double share = kMostWork / 4 / result.detail.work;
    scenario.workload.requests =
        1 + std::llround(share * static_cast<double>(result.requests.arrived));
    shortened = simulate_changed(scenario, {}, stopped);
    if (!shortened) return;
  }
  const Result& before = shortened ? *shortened : result;
  std::vector<std::optional<Remedy>> tried(changes.size());
  for_each_index(
      changes.size(),
      [&](std::size_t i) {
        const Settings settings = real_changes(scenario, changes[i]);
        if (const std::optional<Result> after = simulate_changed(scenario, settings, stopped))
          tried[i] = as_remedy(settings, before, *after);
      },
      progress);

  for (std::optional<Remedy>& remedy : tried) {
    if (!remedy || std::ranges::count(result.remedies, remedy->settings, &Remedy::settings) > 0)
      continue;
    if (shortened)
      remedy->effect += fmt::format(" (in the first {} requests)", before.requests.arrived);
    result.remedies.push_back(std::move(*remedy));
  }
  rank(result.remedies, before.diagnosis);
  for (const Remedy& remedy : result.remedies) {
    const auto finding = std::ranges::find(result.diagnosis, remedy.symptom, &Finding::symptom);
    if (finding != result.diagnosis.end())
      finding->remedy += (finding->remedy.empty() ? "" : ". Or ") + remedy.effect;
  }
}

}  // namespace moesim
