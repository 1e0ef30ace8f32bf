#include <fmt/core.h>

#include "calibration/importers/readers.hpp"

namespace moesim {
namespace {

constexpr Range kRanks{2, 4096};
constexpr int kUsualNodeGpus = 8;
constexpr int kDeepEpDefaultSms = 20;

// A network's name may end in its rate, as "ib_hdr200" does.
// The trays of an NVL72 rack are one node here.
void set_network(std::string_view network, CollectiveSample& sample) {
  constexpr int kRackGpus = 72;
  if (network == "nvlink") sample.nodes = 1;
  if (network == "nvlink+rdma") sample.nodes = ceil_div(sample.gpus, kRackGpus);
  sample.key.transport = network == "efa" ? Transport::kEfa : Transport::kInfiniband;
  if (sample.nodes == 1) {
    sample.key.transport = network == "pcie" ? Transport::kPcie : Transport::kNvlink;
  }
  const std::string_view digits = network.substr(network.find_last_not_of("0123456789") + 1);
  if (digits.size() == 3) sample.gbit_per_s = parse_number(digits).value_or(0);
}

// Each of these gives the reason for which a row is of no use, or nothing.

std::string_view fill_collective(const CsvReader& table, CollectiveSample& sample) {
  const std::optional<Collective> operation = collective_named(table.text("op"));
  if (!operation) return "collectives that serving does not use";
  if (table.text("network") == "unstated") return "on a network that is not stated";
  const bool own_kernel = operation == Collective::kAllReduce && sample.backend.ends_with("-graph");
  sample.key.operation = own_kernel ? Collective::kEngineAllReduce : *operation;
  sample.gpus = table.integer("gpus", kRanks);
  sample.nodes = table.integer("nodes", {1, static_cast<double>(sample.gpus)});
  sample.size = count_in(table, "bytes", {1, 1e15});
  sample.shape = fmt::format("{} GPUs in {} nodes", sample.gpus, sample.nodes);
  set_network(table.text("network"), sample);
  // Engines hand more than two GPUs on PCIe to NCCL.
  if (sample.key.transport == Transport::kPcie && sample.gpus > 2)
    sample.key.operation = *operation;
  return {};
}

Collective exchange_phase(const CsvReader& table) {
  const std::string_view mode = table.text("mode");
  const std::string_view phase = table.text("phase");
  for (const auto& row : kCollectives) {
    if (row.name == fmt::format("{}_{}", mode, phase)) return row.value;
  }
  table.fail("mode", "must be normal or low_latency, in the phase dispatch or combine");
}

int exchange_nodes(const CsvReader& table, int gpus) {
  const std::string_view network = table.text("network");
  return network == "nvlink" || network == "xgmi" ? 1 : ceil_div(gpus, kUsualNodeGpus);
}

// TensorRT-LLM's exchanges and MORI's. Their tables give each message's dtype; with "fp4", `hidden`
// counts bytes of two values. Where MORI's rows are silent, they are taken to be of DeepSeek-V3.
std::string_view fill_typed_exchange(const CsvReader& table, CollectiveSample& sample) {
  constexpr int kUsualExperts = 256;
  constexpr int kUsualTopK = 8;
  const std::string_view mode = table.text("mode");
  const bool combine = table.text("phase") == "combine";
  if (mode == "AsyncLL") return "of MORI's asynchronous kernel, which is not simulated";
  if (combine && table.text("dtype") != "bf16")
    return "of combines in under 16 bits, which are not simulated";
  using enum Collective;
  sample.key.operation = mode == "one_sided"   ? (combine ? kOneSidedCombine : kOneSidedDispatch)
                         : mode == "two_sided" ? (combine ? kTwoSidedCombine : kTwoSidedDispatch)
                                               : (combine ? kMoriCombine : kMoriDispatch);
  sample.gpus = table.integer("ep", kRanks);
  sample.nodes = exchange_nodes(table, sample.gpus);
  sample.size = count_in(table, "tokens_per_rank");
  sample.hidden = table.integer("hidden", kDimension);
  sample.experts = table.optional_integer("experts", kDimension).value_or(kUsualExperts);
  sample.top_k = table.optional_integer("topk", {1, std::min<double>(sample.experts, 1024)})
                     .value_or(std::min(kUsualTopK, sample.experts));
  sample.message = sample.hidden * detail::choice_in<Bytes>(table, "dtype",
                                                            {{"bf16", bytes_of(Dtype::kBf16)},
                                                             {"fp8", bytes_of(Dtype::kFp8)},
                                                             {"nvfp4", bytes_of(Dtype::kNvfp4)},
                                                             {"fp4", Bytes{1}},
                                                             {"none", Bytes{0}}});
  sample.shape = fmt::format("ep {}, {} bytes, top-{} of {}", sample.gpus, sample.message.value,
                             sample.top_k, sample.experts);
  set_network(table.text("network"), sample);
  return {};
}

// A two-sided exchange first agrees on its counts, in rows without a message. Each dispatch of that
// size takes their time too.
void add_preparations(std::vector<CollectiveSample>& samples, std::size_t first) {
  const auto prepares = [](const CollectiveSample& sample) {
    return sample.key.operation == Collective::kTwoSidedDispatch && sample.message == Bytes{0};
  };
  const auto size_of = [](const CollectiveSample& sample) {
    return std::tuple{sample.gpu, sample.backend, sample.gpus, sample.size};
  };
  std::map<decltype(size_of(samples.front())), Seconds> preparations;
  for (const CollectiveSample& sample : std::span(samples).subspan(first)) {
    if (prepares(sample)) preparations[size_of(sample)] = sample.time;
  }
  std::erase_if(samples, prepares);
  for (CollectiveSample& sample : std::span(samples).subspan(first)) {
    if (sample.key.operation == Collective::kTwoSidedDispatch) {
      sample.time += preparations[size_of(sample)];
    }
  }
}

std::string_view fill_exchange(const CsvReader& table, CollectiveSample& sample) {
  const std::string_view mode = table.text("mode");
  if (mode.ends_with("_sided") || sample.backend.starts_with("mori")) {
    return fill_typed_exchange(table, sample);
  }
  if (table.optional_integer("sms").value_or(kDeepEpDefaultSms) != kDeepEpDefaultSms) {
    return "DeepEP on another number of SMs than its default, 20";
  }
  sample.key.operation = exchange_phase(table);
  sample.gpus = table.integer("ep", kRanks);
  sample.nodes = exchange_nodes(table, sample.gpus);
  sample.size = count_in(table, "tokens_per_rank");
  sample.hidden = table.integer("hidden", kDimension);
  sample.experts = table.integer("experts", kDimension);
  sample.top_k = table.integer("topk", {1, std::min<double>(sample.experts, 1024)});
  sample.time += microseconds(table.optional_number("notify_us", {}).value_or(0));
  sample.shape = fmt::format("ep {}, hidden {}, top-{} of {}", sample.gpus, sample.hidden,
                             sample.top_k, sample.experts);
  set_network(table.text("network"), sample);
  return {};
}

void read_rows(const Path& file, Measurements& into, Warnings& warnings,
               std::string_view (*fill)(const CsvReader&, CollectiveSample&)) {
  for_each_timing(file, into, warnings, [&](const CsvReader& table, const Sample& common) {
    CollectiveSample sample{common};
    if (const std::string_view reason = fill(table, sample); !reason.empty()) {
      ++into.unused_rows[std::string(reason)];
    } else {
      into.collectives.push_back(sample);
    }
  });
}

}  // namespace

std::optional<Collective> collective_named(std::string_view name) {
  if (name == "sendrecv" || name == "p2p") return Collective::kSend;
  for (const auto& row : kCollectives) {
    if (row.value <= Collective::kSend && folded(row.name) == folded(name)) return row.value;
  }
  return {};
}

void read_collective_table(const Path& file, Measurements& into, Warnings& warnings) {
  read_rows(file, into, warnings, fill_collective);
}

void read_exchange_table(const Path& file, Measurements& into, Warnings& warnings) {
  const std::size_t first = into.collectives.size();
  read_rows(file, into, warnings, fill_exchange);
  add_preparations(into.collectives, first);
}

}  // namespace moesim
