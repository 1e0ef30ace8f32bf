#include "reports/placement_report.hpp"

#include <fmt/core.h>

#include "core/fields.hpp"

namespace moesim {

void describe(Fields& fields, PlacementScore& score) {
  fields.path({"file", "Of counts"}, score.counts);
  fields.number({"gpu_imbalance", "Max / mean GPU load, averaged over layers"}, score.placed);
  fields.number({"contiguous_gpu_imbalance", "The same with experts in order"}, score.contiguous);
}

std::string place_text(const PlacementResult& result, const Path& out, int redundant) {
  std::string text =
      fmt::format("Wrote {}: {} layers of {} slots.\n\nMax / mean GPU load\n  placed  contiguous\n",
                  out.string(), result.placement.size(), result.placement[0].size());
  for (const PlacementScore& score : result.scores) {
    text +=
        fmt::format("{:8.4f}{:12.4f}  {}\n", score.placed, score.contiguous, score.counts.string());
  }
  return text + fmt::format(
                    "\nGive the file to SGLang's --init-expert-location, with "
                    "--ep-num-redundant-experts {}.\n",
                    redundant);
}

std::string place_json(PlacementResult result, Path out) {
  return fields_text([&](Fields& fields) {
    fields.path({"placement", "The file written"}, out);
    fields.list({"counts", "How even the placement is on each file"}, result.scores);
    fields.texts({"warnings", "What to doubt"}, result.warnings);
  });
}

}  // namespace moesim
