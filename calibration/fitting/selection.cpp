#include "calibration/fitting/selection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace moesim {
namespace {

// "vllm-0.24.0" is of vllm. NCCL, DeepEP and DeepGEMM are of no engine.
std::string_view engine_of(std::string_view backend) {
  const std::string_view first = backend.substr(0, backend.find('-'));
  return std::ranges::count(detail::profile_engines(), first) > 0 ? first : std::string_view{};
}

// The candidates for a release, such as 1.3.0rc20 and 1.3.0rc23, count as that release.
std::vector<int> version_of(std::string_view backend) {
  std::vector<int> numbers{0};
  for (const unsigned char letter : backend.substr(0, backend.find("rc"))) {
    if (std::isdigit(letter) != 0) {
      numbers.back() = numbers.back() % 100'000 * 10 + (letter - '0');
    } else if (letter == '.') {
      numbers.push_back(0);
    }
  }
  return numbers;
}

// The commonest non-empty label among the samples.
template <class Label>
std::string commonest(const Measurements& measurements, const Label& label, std::string_view option,
                      Warnings& warnings) {
  std::map<std::string, int> counts;
  for (const Sample& sample : measurements.kernels) ++counts[std::string(label(sample))];
  for (const Sample& sample : measurements.collectives) ++counts[std::string(label(sample))];
  counts.erase("");
  if (counts.empty()) return {};
  const auto most = std::max_element(counts.begin(), counts.end(),
                                     [](auto& a, auto& b) { return a.second < b.second; });
  if (counts.size() > 1) {
    warnings.push_back(
        fmt::format("The files hold several choices of {}; {} has most rows and is "
                    "fitted.",
                    option, most->first));
  }
  return most->first;
}

std::string measured_gpu(const Measurements& measurements, const std::optional<Profile>& base,
                         Warnings& warnings) {
  if (measurements.device && !measurements.device->gpu.name.empty()) {
    return measurements.device->gpu.name;
  }
  for (const Sample& sample : measurements.kernels) {
    if (sample.backend == kOwnBackend) return sample.gpu;
  }
  if (base) return base->gpu;
  std::string name = commonest(
      measurements, [](const Sample& sample) { return sample.gpu; }, "--gpu", warnings);
  if (!name.empty()) return name;
  warnings.emplace_back("The files name no GPU, so an H100 is assumed; set --gpu.");
  return "h100";
}

// A variant such as "a100-40gb" takes its model's peaks, unless a device report gives its own.
Gpu gpu_outside_catalog(const std::string& name, const std::optional<DeviceReport>& device,
                        Warnings& warnings) {
  const std::string model = name.substr(0, name.find('-'));
  const bool known_model = gpu_catalog().contains(model);
  const bool reported = device && device->gpu.memory_gb > 0 && device->gpu.memory_gb_per_s > 0 &&
                        device->gpu.bf16_tflops > 0;
  if (!reported && !known_model) {
    throw InputError(name,
                     "is not in the catalog, and no device.csv gives its memory, bandwidth "
                     "and peak; add that file, or describe the GPU and give it with --gpu");
  }
  if (!reported) {
    warnings.push_back(fmt::format("{} is not in the catalog, and is fitted as {}.", name, model));
    return gpu_catalog().load<Gpu>(model);
  }
  Gpu gpu = device->gpu;
  gpu.name = name;
  if (known_model) gpu.kin = model;
  return gpu;
}

Node node_for(const Gpu& gpu, const std::string& requested) {
  const Catalog catalog = node_catalog();
  Node node = catalog.load<Node>(requested.empty() ? "hgx-h100" : requested);
  for (const std::string_view name : catalog.names()) {
    const auto candidate = catalog.load<Node>(name);
    if (requested.empty() && candidate.gpu.name == gpu.name) node = candidate;
  }
  node.gpu = gpu;
  return node;
}

// By default the node's own, or else the fastest InfiniBand that the node's PCIe can feed, up to
// NDR.
Fabric fabric_for(const Node& node, const std::string& requested) {
  if (!requested.empty()) return fabric_catalog().load<Fabric>(requested);
  if (!node.fabric.empty()) return fabric_catalog().load<Fabric>(node.fabric);
  const auto ndr = fabric_catalog().load<Fabric>("ib-ndr");
  const bool feeds = gb_per_s(node.pcie_gb_per_s) >= ndr.bandwidth();
  return feeds ? ndr : fabric_catalog().load<Fabric>("ib-hdr");
}

void choose_gpu(const Measurements& measurements, const std::string& given, FitTarget& target,
                Warnings& warnings) {
  const bool is_file = given.ends_with(".json");
  const std::string name = is_file ? given : gpu_name_of(given);
  Gpu& gpu = target.cluster.node.gpu;
  if (is_file || gpu_catalog().contains(name)) {
    gpu = gpu_catalog().load<Gpu>(name);
  } else {
    gpu = gpu_outside_catalog(name, measurements.device, warnings);
    target.own_device = gpu.name == name;
  }
  target.gpu = is_file ? gpu_name_of(gpu.name) : name;
}

bool timed_by_user(const CollectiveSample& sample) {
  return sample.from_log || sample.backend == kOwnBackend;
}

// A GPU has a profile if the catalog knows it, or the chip that it shares.
void choose_scaling(const Measurements& measurements, const FitRequest& request,
                    FitTarget& target) {
  const Gpu& gpu = target.cluster.node.gpu;
  const bool has_profile =
      !target.own_device && (gpu_catalog().contains(gpu.name) || !gpu.kin.empty());
  const bool own_links = std::ranges::any_of(measurements.collectives, timed_by_user);
  const bool own_kernels =
      std::ranges::count(measurements.kernels, kOwnBackend, &Sample::backend) > 0;
  target.all_links_of_node = !own_links && (!request.base.empty() || request.scenario);
  target.scales_node =
      has_profile && (measurements.device || own_links || own_kernels || target.all_links_of_node);
  target.keeps_engine_kernels = has_profile && !request.own_kernels;
  if (request.own_kernels && !own_kernels)
    throw InputError("--own-kernels",
                     "has no effect without the tables of moesim-calibrate; remove it");
}

}  // namespace

bool FitTarget::is_of_node(const KernelSample& sample) const {
  return sample.backend == kOwnBackend && !preference(sample).empty();
}

bool FitTarget::is_of_node(const CollectiveSample& sample) const {
  return (all_links_of_node || timed_by_user(sample)) && !preference(sample).empty();
}

std::vector<int> FitTarget::backend_preference(std::string_view name, bool any_engine) const {
  if (!name.starts_with(backend)) return {};
  if (name == kOwnBackend) return {2};
  if (any_engine || engine_of(name).empty()) return {1};
  if (engine_of(name) != engine) return {};
  std::vector<int> rank = version_of(name);
  rank.insert(rank.begin(), 1);
  return rank;
}

// Grouped kernels are the same whichever engine calls them. So are TensorRT-LLM's
// own NVFP4 kernels, which it prefers to CUTLASS's and which FlashInfer gives the other engines.
std::vector<int> FitTarget::preference(const KernelSample& sample) const {
  constexpr int kAboveAnyVersion = 1'000'000;
  if (sample.gpu != gpu && sample.gpu != twin) return {};
  const bool own_nvfp4 =
      engine == "trtllm" && sample.library == "trtllm" && sample.key.format.dtype == Dtype::kNvfp4;
  const bool shared = sample.key.family == KernelFamily::kGroupedExperts ||
                      sample.key.family == KernelFamily::kFusedExperts;
  // SGLang serves gpt-oss with OpenAI's Triton kernels, as vLLM does, not with those it was timed
  // on.
  const bool served = own_nvfp4 || (engine == "sglang" && sample.library == "oaitriton");
  std::vector<int> rank = backend_preference(sample.backend, shared || served);
  if (served && !rank.empty()) rank.push_back(kAboveAnyVersion);
  return rank;
}

// Only the all-reduce is an engine's own; the libraries of the others serve any.
std::vector<int> FitTarget::preference(const CollectiveSample& sample) const {
  // A variant that differs only in memory, such as "a100-40gb", has its model's links.
  const bool variant = sample.gpu.starts_with(gpu + "-") && sample.gpu.ends_with("gb") &&
                       !gpu_catalog().contains(sample.gpu);
  if (sample.gpu != gpu && !sample.gpu.empty() && !variant) return {};
  return backend_preference(sample.backend, sample.key.operation != Collective::kEngineAllReduce);
}

FitTarget choose_target(const Measurements& measurements, const FitRequest& request,
                        const std::optional<Profile>& base, Warnings& warnings) {
  FitTarget target{
      .twin = gpu_name_of(request.twin), .engine = request.engine, .backend = request.backend};
  choose_gpu(measurements,
             request.gpu.empty() ? measured_gpu(measurements, base, warnings) : request.gpu, target,
             warnings);
  target.cluster.node = node_for(target.cluster.node.gpu, request.node);
  target.cluster.fabric = fabric_for(target.cluster.node, request.fabric);
  if (const std::optional<Scenario>& scenario = request.scenario) {
    const Cluster& deployed = scenario->cluster;
    if (request.node.empty() && deployed.node.gpu.name == target.cluster.node.gpu.name)
      target.cluster.node = deployed.node;
    if (request.fabric.empty()) target.cluster.fabric = deployed.fabric;
    if (target.engine.empty() && !base)
      target.engine = name_of(kEngines, scenario->deployment.engine);
  }
  if (target.engine.empty() && base) target.engine = base->engine;
  if (target.engine.empty()) {
    const auto engine = [&](const Sample& sample) {
      const bool wanted = sample.gpu == target.gpu && sample.backend.starts_with(request.backend);
      return wanted ? engine_of(sample.backend) : "";
    };
    target.engine = commonest(measurements, engine, "--engine", warnings);
  }
  if (target.engine.empty()) target.engine = Profile{}.engine;
  if (!engine_costs_catalog().contains(detail::costs_name_of(target.engine))) {
    throw InputError("--engine", suggest(target.engine, detail::profile_engines()));
  }
  choose_scaling(measurements, request, target);
  return target;
}

}  // namespace moesim
