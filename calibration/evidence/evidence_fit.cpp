#include "calibration/evidence/evidence_fit.hpp"

#include <fmt/core.h>

#include "calibration/evidence/effect_solver.hpp"
#include "calibration/evidence/error_fit.hpp"

namespace moesim {
namespace {

using detail::Evidence;
using detail::ObservedRun;

Progress part_of(const Progress& progress, int part, int parts) {
  if (!progress) return {};
  return [=](double share) { progress((part + share) / parts); };
}

// Costs that were fitted to serving runs would already hold what the evidence is to find.
Validation simulate_for_evidence(std::vector<MeasuredRun> runs, const Progress& progress) {
  for (MeasuredRun& run : runs) {
    if (!run.scenario) continue;
    Deployment& deployment = run.scenario->deployment;
    if (deployment.evidence == EvidenceUse::kNone)
      throw InputError("deployment.evidence",
                       R"(is "none", so there is nothing to fit; remove it)");
    if (costs_of(*run.scenario).takes_evidence) continue;
    run.scenario =
        with_costs(run, engine_costs_catalog().load<EngineCosts>(kReleases[run.release].name));
  }
  return validate(std::move(runs), {}, progress);
}

std::vector<MeasuredRun> runs_of(const Validation& validation) {
  std::vector<MeasuredRun> runs;
  runs.reserve(validation.rows.size());
  for (const ValidatedRun& row : validation.rows) runs.push_back(row.run);
  return runs;
}

void give(MeasuredRun& run, std::shared_ptr<const Evidence> evidence) {
  if (run.scenario) run.scenario->deployment.own_evidence = std::move(evidence);
}

std::vector<detail::EvidenceGroup> solve_all(const std::vector<ObservedRun>& observed) {
  std::vector<const ObservedRun*> all;
  all.reserve(observed.size());
  for (const ObservedRun& run : observed) all.push_back(&run);
  return detail::solve_effects(all);
}

Validation simulate_held_out(const Validation& simulated, HoldOut unit, const Evidence& widths,
                             const Progress& progress) {
  const std::vector<ObservedRun> observed = detail::observe(simulated);
  const std::vector<detail::Fold> folds = detail::make_folds(simulated, observed, unit);
  if (folds.empty()) {
    throw InputError(fmt::format("holding out {} needs runs of two or more; add some",
                                 name_of(kHoldOuts, unit)));
  }
  std::vector<MeasuredRun> runs = runs_of(simulated);
  for (const detail::Fold& fold : folds) {
    fold.evidence->sources = widths.sources;
    fold.evidence->scatters = widths.scatters;
    for (const ObservedRun* run : fold.held_out) give(runs[run->row], fold.evidence);
  }
  Validation validation = validate(std::move(runs), {}, progress);
  validation.held_out = true;
  validation.held_out_by = name_of(kHoldOuts, unit);
  return validation;
}

}  // namespace

// Queues make a figure depend on the factors in more than their sum, so the runs are simulated
// again at the first solution.
EvidenceFit fit_evidence(std::vector<MeasuredRun> runs, const Progress& progress) {
  constexpr int kParts = 4;
  EvidenceFit fit{
      .errors = {.before = simulate_for_evidence(std::move(runs), part_of(progress, 0, kParts))}};
  Evidence& evidence = fit.evidence = detail::published_evidence();
  evidence.groups = solve_all(detail::observe(fit.errors.before));
  runs = runs_of(fit.errors.before);
  const auto first = std::make_shared<const Evidence>(evidence);
  for (MeasuredRun& run : runs) give(run, first);
  const Validation& fitted = fit.errors.fitted =
      validate(std::move(runs), {}, part_of(progress, 1, kParts));

  const std::vector<ObservedRun> observed = detail::observe(fitted);
  evidence.origin = fmt::format("fitted to {} serving runs", observed.size());
  evidence.groups = solve_all(observed);
  detail::fit_errors(fitted, observed, evidence, part_of(progress, 2, kParts));
  fit.errors.held_out =
      simulate_held_out(fitted, HoldOut::kFamilies, evidence, part_of(progress, 3, kParts));
  return fit;
}

Validation hold_out(std::vector<MeasuredRun> runs, HoldOut unit, const Progress& progress) {
  return simulate_held_out(simulate_for_evidence(std::move(runs), part_of(progress, 0, 2)), unit,
                           detail::published_evidence(), part_of(progress, 1, 2));
}

Validation leave_one_series_out(std::vector<MeasuredRun> runs, const Progress& progress) {
  return hold_out(std::move(runs), HoldOut::kSeries, progress);
}

}  // namespace moesim
