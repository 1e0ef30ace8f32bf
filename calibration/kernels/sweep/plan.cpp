#include "calibration/kernels/sweep/plan.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moesim::kernels {
namespace {

constexpr std::array<std::string_view, 5> kPartNames{"experts", "gemm", "attention", "small",
                                                     "links"};
constexpr std::array<std::string_view, 3> kMethodNames{"library", "mma", "wgmma"};

struct Layout {
  std::string_view model;
  int tp;
  int ep;
};

// Narrow and wide experts, few and many. Public kernel tables hold the same shapes.
constexpr std::array<Layout, 5> kGpuLayouts{{{"qwen3-30b-a3b", 1, 1},
                                             {"mixtral-8x7b", 2, 1},
                                             {"qwen3-235b-a22b", 1, 8},
                                             {"deepseek-v3", 1, 8},
                                             {"gpt-oss-120b", 1, 4}}};
constexpr std::array<Layout, 4> kCpuLayouts{{{"olmoe-1b-7b", 4, 8},
                                             {"qwen3-30b-a3b", 4, 16},
                                             {"deepseek-v2-lite", 4, 8},
                                             {"gpt-oss-20b", 4, 8}}};

template <class Enum>
std::vector<Enum> named(const std::vector<std::string>& given,
                        std::span<const std::string_view> names, std::string_view option) {
  for (const std::string& name : given) {
    if (std::ranges::count(names, name) == 0) throw InputError(option, suggest(name, names));
  }
  std::vector<Enum> values;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (given.empty() || std::ranges::count(given, names[i]) > 0)
      values.push_back(static_cast<Enum>(i));
  }
  return values;
}

Subject checked_subject(const Layout& layout) {
  Subject subject{model_catalog().load<Model>(layout.model), layout.tp, layout.ep};
  const Model& model = subject.model;
  if (model.attention.heads % layout.tp != 0 || model.experts.width % layout.tp != 0) {
    throw InputError("--tp", fmt::format("must divide the {} heads and the expert width, {}, of {}",
                                         model.attention.heads, model.experts.width, model.name));
  }
  if (model.experts.count % layout.ep != 0) {
    throw InputError(
        "--ep", fmt::format("must divide the {} experts of {}", model.experts.count, model.name));
  }
  return subject;
}

std::vector<Subject> subjects_of(const SweepRequest& request, bool gpu) {
  std::vector<Layout> layouts;
  layouts.reserve(request.models.size());
  for (const std::string& model : request.models) {
    layouts.push_back({model, std::max(1, request.tp), std::max(1, request.ep)});
  }
  if (layouts.empty()) {
    if (request.tp + request.ep > 0) throw InputError("--tp and --ep", "need --model");
    const auto defaults = gpu ? std::span<const Layout>(kGpuLayouts) : kCpuLayouts;
    layouts.assign(defaults.begin(), defaults.end());
  }
  std::vector<Subject> subjects(layouts.size());
  std::ranges::transform(layouts, subjects.begin(), checked_subject);
  return subjects;
}

// "fp8" stands for every way to scale it.
std::vector<BlockFormat> block_formats_of(const SweepRequest& request, const DeviceInfo& device) {
  std::vector<BlockFormat> formats = device.block_formats;
  std::erase_if(formats, [&](BlockFormat format) {
    return !request.dtypes.empty() &&
           std::ranges::count(request.dtypes, format == BlockFormat::kFp4By16 ? "nvfp4" : "fp8") ==
               0;
  });
  return formats;
}

std::vector<Format> formats_of(const SweepRequest& request, const DeviceInfo& device,
                               Warnings& notes) {
  std::vector<std::string_view> names(kDtypes.size());
  std::ranges::transform(kDtypes, names.begin(), &Choice<Dtype>::name);
  const std::vector<std::string> both{"bf16", "fp8"};
  std::vector<Format> formats;
  for (const Dtype dtype :
       named<Dtype>(request.dtypes.empty() ? both : request.dtypes, names, "--dtype")) {
    if (dtype == Dtype::kBf16) {
      formats.push_back(Format::kBf16);
    } else if (dtype == Dtype::kFp8 && device.fp8) {
      formats.push_back(Format::kFp8);
    } else if (dtype == Dtype::kNvfp4 &&
               std::ranges::count(device.block_formats, BlockFormat::kFp4By16) > 0) {
      notes.emplace_back("nvfp4 is measured only in GEMMs.");
    } else {
      notes.push_back(fmt::format("{} is not measured: there are no kernels for it on {}.",
                                  names[static_cast<int>(dtype)], device.name));
    }
  }
  if (formats.empty()) notes.emplace_back("bf16 is measured instead.");
  return formats.empty() ? std::vector{Format::kBf16} : formats;
}

std::vector<ExpertMethod> methods_of(const SweepRequest& request, const DeviceInfo& device) {
  if (request.methods.empty()) return device.methods;
  auto methods = named<ExpertMethod>(request.methods, kMethodNames, "--method");
  for (const ExpertMethod method : methods) {
    if (std::ranges::count(device.methods, method) > 0) continue;
    throw InputError("--method", fmt::format("{} does not run on {}; leave it out", name_of(method),
                                             device.name));
  }
  return methods;
}

std::vector<int> token_counts(int asked, bool gpu) {
  constexpr int kMostTokens = 1 << 16;
  if (asked > kMostTokens)
    throw InputError("--max-tokens", fmt::format("must be at most {}", kMostTokens));
  const int usual = gpu ? 16'384 : 256;
  const int most = asked > 0 ? asked : usual;
  std::vector<int> counts;
  for (int count = 1; count < most; count *= 2) counts.push_back(count);
  counts.push_back(most);
  return counts;
}

}  // namespace

SweepPlan plan_sweep(const SweepRequest& request, const DeviceInfo& device, Warnings& notes) {
  constexpr double kHoldShare = 1.0 / 14;  // 20 s of the usual limit
  return {subjects_of(request, device.gpu),
          formats_of(request, device, notes),
          named<Part>(request.parts, kPartNames, "--only"),
          methods_of(request, device),
          token_counts(request.max_tokens, device.gpu),
          request.limit,
          block_formats_of(request, device),
          device.gpu ? kHoldShare * request.limit : Seconds{}};
}

std::string name_of(Format format) { return format == Format::kFp8 ? "fp8" : "bf16"; }
std::string name_of(ExpertMethod method) {
  return std::string(kMethodNames[static_cast<int>(method)]);
}

}  // namespace moesim::kernels
