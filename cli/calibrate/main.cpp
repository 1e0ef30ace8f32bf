#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "calibration/kernels/sweep/sweep.hpp"
#include "cli/command.hpp"
#include "core/json.hpp"
#include "core/overwrite.hpp"
#include "core/statistics.hpp"

namespace moesim::kernels {
namespace {

std::unique_ptr<Device> open_device(const Arguments& arguments, Warnings& notes) {
  const std::string name = arguments.has("device") ? arguments.text("device") : "";
  if (name == "cpu") return open_cpu();
  if (arguments.has("device") && name != "cuda")
    throw InputError("--device", "must be cuda or cpu");
  try {
    return open_cuda();
  } catch (const CannotMeasure& reason) {
    if (name == "cuda") {
      throw InputError("--device cuda",
                       fmt::format("{}. --device cpu needs no GPU", reason.what()));
    }
    notes.push_back(fmt::format("The CPU is measured, not a GPU: {}.", reason.what()));
    return open_cpu();
  }
}

SweepRequest request_of(const Arguments& arguments) {
  const auto count = [&](std::string_view name) {
    const int value = arguments.integer(name, 0);
    if (arguments.has(name) && value == 0)
      throw InputError(fmt::format("--{}", name), "must be 1 or more");
    return value;
  };
  SweepRequest request{.models = arguments.all("model"),
                       .tp = count("tp"),
                       .ep = count("ep"),
                       .dtypes = arguments.all("dtype"),
                       .parts = arguments.all("only"),
                       .methods = arguments.all("method"),
                       .max_tokens = count("max-tokens")};
  if (arguments.has("seconds")) request.limit = Seconds(count("seconds"));
  return request;
}

void print_text(const SweepSummary& summary, const std::string& device, const std::string& out) {
  fmt::print("Measured {}:\n", device);
  for (const auto& [file, rows] : summary.rows) fmt::print("  {:<24}{:>5} rows\n", file, rows);
  for (const auto& [bound, shares] : {std::pair{"memory", summary.memory_bound_shares},
                                      std::pair{"compute", summary.compute_bound_shares}}) {
    if (shares.empty()) continue;
    fmt::print(
        "Expert layers bound by {} reach {:.0f}% of their roofline at the median, and {:.0f}% at "
        "best.\n",
        bound, 100 * quantile(shares, 0.5), 100 * quantile(shares, 1));
  }
  fmt::print("Checks failed: {}\nNext, on any machine: moesim fit {} --out profile.json\n",
             summary.failed_checks.size(), out);
}

void print_json(const SweepSummary& summary, const std::string& device, const std::string& out) {
  const auto median = [](const std::vector<double>& shares) {
    return shares.empty() ? Json() : Json(quantile(shares, 0.5));
  };
  const Json document{{"version", 1},
                      {"device", device},
                      {"out", out},
                      {"rows", summary.rows},
                      {"memory_bound_roofline_share", median(summary.memory_bound_shares)},
                      {"compute_bound_roofline_share", median(summary.compute_bound_shares)},
                      {"failed_checks", summary.failed_checks},
                      {"warnings", summary.notes}};
  fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

std::vector<Path> tables_in(const Path& out) {
  return {out / "device.csv",           out / "moe_ffn.csv",       out / "gemm.csv",
          out / "attention_decode.csv", out / "small_kernels.csv", out / "collectives.csv"};
}

int run_calibrate(const Arguments& arguments, Caller& caller) {
  const std::string out = arguments.text("out");
  const SweepRequest request = request_of(arguments);
  Warnings notes;
  const std::unique_ptr<Device> device = open_device(arguments, notes);
  const SweepPlan plan = plan_sweep(request, device->info(), notes);
  detail::refuse_overwrite(tables_in(out));
  caller.warn(notes);
  SweepSummary summary = run_sweep(
      *device, plan, out, [](const std::string& line) { fmt::print(stderr, "{}\n", line); });
  caller.warn(summary.notes);
  caller.warn(summary.failed_checks);
  summary.notes.insert(summary.notes.begin(), notes.begin(), notes.end());
  (arguments.has("json") ? print_json : print_text)(summary, device->info().name, out);
  return summary.failed_checks.empty() ? kDone : kFailed;
}

Command calibrate_command() {
  return {"moesim-calibrate",
          "",
          "Check and time real MoE kernels on this machine, for moesim fit",
          {{"out", "DIR", "The folder to write the tables in"},
           {"device", "cuda|cpu", "By default the first GPU, or the CPU if there is none"},
           {"model", "NAME|FILE", "Take the shapes from this model; may be repeated", true},
           {"tp", "N", "With --model: shard each matrix over N ranks, and measure one rank"},
           {"ep", "N", "With --model: spread the experts over N ranks, and measure one rank"},
           {"dtype", "NAME", "bf16, fp8 or nvfp4; by default all that the GPU has; may be repeated",
            true},
           {"only", "PART", "experts, gemm, attention, small or links; may be repeated", true},
           {"method", "NAME", "Expert kernels: library, mma or wgmma; may be repeated", true},
           {"max-tokens", "N", "The largest batch; by default 16384, or 256 on a CPU"},
           {"seconds", "N", "Start no measurement after this long; by default 280"}},
          {"moesim-calibrate --out measured",
           "moesim-calibrate --out measured --model config.json --ep 8 --dtype fp8"},
          run_calibrate};
}

}  // namespace
}  // namespace moesim::kernels

int main(int argc, char** argv) {
  return moesim::run_main([&] {
    return run_command(moesim::kernels::calibrate_command(), {argv + 1, argv + argc});
  });
}
