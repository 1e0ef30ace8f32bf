#include "hardware/engine_costs.hpp"

#include "core/error.hpp"
#include "hardware/kernel_work.hpp"

namespace moesim {

std::span<const EmbeddedFile> builtin_engine_costs();

KernelKind kind_of(KernelFamily family) {
  using detail::KernelWork;
  switch (detail::work_of(family)) {
    case KernelWork::kGemm:
    case KernelWork::kHyperConnection:
      return KernelKind::kGemm;
    case KernelWork::kExperts:
      return KernelKind::kExperts;
    case KernelWork::kDecodeAttention:
    case KernelWork::kSparseDecode:
    case KernelWork::kStateDecode:
    case KernelWork::kConvDecode:
      return KernelKind::kDecodeAttention;
    case KernelWork::kPrefillAttention:
    case KernelWork::kSparsePrefill:
    case KernelWork::kStatePrefill:
    case KernelWork::kConvPrefill:
      return KernelKind::kPrefillAttention;
    case KernelWork::kIndexer:
      return family == KernelFamily::kPagedIndexer ? KernelKind::kDecodeAttention
                                                   : KernelKind::kPrefillAttention;
  }
  invariant_broken("a kernel family has no kind");
}

KernelScale EngineCosts::scale_of(KernelKind kind, std::optional<WeightFormat> format) const {
  KernelScale found{kind};
  for (const KernelScale& scale : kernel_scales) {
    if (scale.kind != kind) continue;
    if (scale.format == format) return scale;
    if (!scale.format) found = scale;
  }
  found.format = format;
  return found;
}

void describe(Fields& fields, KernelScale& scale) {
  fields.choice(required("kind", "The kind of kernel"), scale.kind, kKernelKinds);
  if (fields.present("format", scale.format.has_value())) {
    WeightFormat format = scale.format.value_or(WeightFormat{});
    fields.choice({"format", "Of its weights or cache. Default: any without an entry"}, format,
                  kKernelFormats);
    scale.format = format;
  }
  fields.number({"fixed", "Multiplies what every call costs"}, scale.fixed, kScaleRange);
  fields.number({"memory", "Multiplies the time to read weights or cache"}, scale.memory,
                kScaleRange);
  fields.number({"compute", "Multiplies arithmetic and the traffic of activations"}, scale.compute,
                kScaleRange);
}

void describe(Fields& fields, EngineCosts& costs) {
  fields.text({"origin", "What these numbers were fitted to"}, costs.origin);
  for (const auto& [key, member, range] : kEngineParameters)
    fields.number(key, costs.*member, range);
  fields.list({"kernel_scales", "A kernel's time in the engine / alone"}, costs.kernel_scales);
  fields.number({"tpot_error", "Median relative error of TPOT on deployments held out of the fit"},
                costs.tpot_error, {0, 100});
  fields.flag({"takes_evidence", "Whether serving evidence applies on top of these"},
              costs.takes_evidence);
  fields.flag({"kernel_corrections", "Whether measured corrections apply on top of the formulas"},
              costs.kernel_corrections);
  fields.number({"intake_us", "A frontend's own work on a request; it takes one at a time"},
                costs.intake_us, kEngineCostRange);
  fields.number({"intake_token_us", "The same, for each prompt token"}, costs.intake_token_us,
                kEngineCostRange);
  fields.number({"hand_off_ms", "From the end of a prompt to its decode pool's queue"},
                costs.hand_off_ms, kEngineCostRange);
  fields.number({"draft_us", "GPU time of each draft outside the drafter's layers and head"},
                costs.draft_us, kEngineCostRange);
  fields.number({"warm_up_ms", "What the first requests wait for, unless workload.warmed_up"},
                costs.warm_up_ms, kEngineCostRange);
  fields.number({"piece_launches", "Launches for each layer in a graphed step with prompts"},
                costs.piece_launches, kEngineCostRange);
}

Catalog engine_costs_catalog() { return {"engine cost", builtin_engine_costs()}; }

}  // namespace moesim
