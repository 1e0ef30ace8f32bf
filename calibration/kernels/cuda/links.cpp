#include "calibration/kernels/cuda/links.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "calibration/kernels/cuda/runtime.hpp"

namespace moesim::kernels {
namespace {

// NCCL 2's stable interface, loaded at run time so that neither a build nor a node needs it.
struct Nccl {
  static constexpr int kFloat32 = 7;
  static constexpr int kSum = 0;
  using Transfer = int(void* buffer, std::size_t count, int type, int peer, void* group,
                       cudaStream_t);
  using Reduce = int(const void* in, void* out, std::size_t count, int type, int operation,
                     void* group, cudaStream_t);

  OptionalLibrary library{"libnccl.so.2"};

  template <class Function, class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    Function* function = library.find<Function>(name);
    if (function == nullptr) throw CannotMeasure("NCCL (libnccl.so.2) is not on LD_LIBRARY_PATH");
    if (const int status = function(arguments...); status != 0) {
      throw CannotMeasure(fmt::format("{} gave error {}; NCCL_DEBUG=WARN shows why", name, status));
    }
  }
};

constexpr std::size_t kLeastLinkBytes = 1 << 10;
constexpr std::size_t kMostLinkBytes = 1 << 28;

// Small whole numbers, whose sums are exact.
float link_value(int rank, std::size_t index) {
  return static_cast<float>(random_bits(rank, index) % 1024);
}

struct Rank {
  int gpu = 0;
  Owned<cudaStream_t> stream;
  Owned<cudaEvent_t> start, end;
  Memory in, out;

  void select() const { check(cudaSetDevice(gpu), "choosing a GPU"); }
  float* input() const { return static_cast<float*>(in.get()); }
  float* output() const { return static_cast<float*>(out.get()); }
};

Rank make_rank(int gpu) {
  check(cudaSetDevice(gpu), "choosing a GPU");
  Rank rank{gpu,
            make_stream(),
            make_event(),
            make_event(),
            allocate_on_gpu(kMostLinkBytes),
            allocate_on_gpu(kMostLinkBytes)};
  std::vector<float> values(kMostLinkBytes / sizeof(float));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = link_value(gpu, i);
  check(cudaMemcpy(rank.input(), values.data(), kMostLinkBytes, cudaMemcpyHostToDevice), "a copy");
  check(cudaDeviceSynchronize(), "a copy");
  return rank;
}

struct Exchange {
  std::string name;
  std::function<void(std::size_t count)> queue;
  std::function<float(int rank, std::size_t index, std::size_t count)> expected;
};

// As in nccl-tests, a time is the mean of several calls in a row; here, on the slowest rank.
Seconds time_calls(std::span<const Rank> ranks, const Exchange& exchange, std::size_t count,
                   int calls) {
  const auto record = [&](Owned<cudaEvent_t> Rank::*event) {
    for (const Rank& rank : ranks) {
      rank.select();
      check(cudaEventRecord((rank.*event).get(), rank.stream.get()), "recording an event");
    }
  };
  record(&Rank::start);
  for (int call = 0; call < calls; ++call) exchange.queue(count);
  record(&Rank::end);
  Seconds slowest{};
  for (const Rank& rank : ranks) slowest = std::max(slowest, time_between(rank.start, rank.end));
  return slowest / calls;
}

bool delivers(std::span<const Rank> ranks, const Exchange& exchange, std::size_t count) {
  constexpr std::size_t kChecked = 64;
  for (const Rank& rank : ranks) {
    rank.select();
    check(cudaMemset(rank.output(), 0xFF, count * sizeof(float)), "clearing a buffer");
    check(cudaDeviceSynchronize(), "clearing a buffer");
  }
  time_calls(ranks, exchange, count, 1);
  for (const Rank& rank : ranks) {
    for (std::size_t i = 0; i < kChecked; ++i) {
      const std::size_t index = i * (count - 1) / (kChecked - 1);
      float got = 0;
      check(cudaMemcpy(&got, rank.output() + index, sizeof(got), cudaMemcpyDefault), "a copy");
      if (got != exchange.expected(rank.gpu, index, count)) return false;
    }
  }
  return true;
}

// `gpus` take part, and `ranks` are those that receive.
void sweep_sizes(std::span<const Rank> ranks, int gpus, const Exchange& exchange,
                 const LinkReport& report) {
  int atomics = 0;  // which PCIe does not carry
  check(cudaDeviceGetP2PAttribute(&atomics, cudaDevP2PAttrNativeAtomicSupported, 0, gpus - 1),
        "asking about a link");
  for (std::size_t bytes = kLeastLinkBytes; bytes <= kMostLinkBytes; bytes *= 4) {
    const std::size_t count = bytes / sizeof(float) / gpus * gpus;
    LinkTrial trial{exchange.name, atomics != 0 ? "nvlink" : "pcie", gpus, count * sizeof(float)};
    if (delivers(ranks, exchange, count)) {
      const int calls = bytes > (1 << 24) ? 4 : 20;
      time_calls(ranks, exchange, count, calls);
      for (int repeat = 0; repeat < 7; ++repeat)
        trial.times.push_back(time_calls(ranks, exchange, count, calls));
    }
    report(trial);
  }
}

void measure_peer_copies(std::span<const Rank> pair, const LinkReport& report) {
  for (const Rank& rank : pair) {
    rank.select();
    // Without direct access, the driver copies through the host.
    if (cudaDeviceEnablePeerAccess(1 - rank.gpu, 0) != cudaSuccess) cudaGetLastError();
  }
  const auto queue = [&](std::size_t count) {
    check(cudaMemcpyPeerAsync(pair[1].output(), 1, pair[0].input(), 0, count * sizeof(float),
                              pair[1].stream.get()),
          "a peer copy");
  };
  const auto expected = [](int /*rank*/, std::size_t index, std::size_t /*count*/) {
    return link_value(0, index);
  };
  sweep_sizes(pair.subspan(1), 2, {"p2p", queue, expected}, report);
}

void measure_collectives(const Nccl& nccl, std::span<const Rank> ranks, const LinkReport& report) {
  const int gpus = static_cast<int>(ranks.size());
  std::vector<void*> groups(gpus);
  nccl.call<int(void**, int, const int*)>("ncclCommInitAll", groups.data(), gpus, nullptr);
  // One thread drives every rank, so their calls must be grouped.
  const auto on_each = [&](auto queue) {
    return [&, queue](std::size_t count) {
      nccl.call<int()>("ncclGroupStart");
      for (const Rank& rank : ranks) queue(rank, count, groups[rank.gpu], rank.stream.get());
      nccl.call<int()>("ncclGroupEnd");
    };
  };
  const auto reduce = [&](const Rank& rank, std::size_t count, void* group, cudaStream_t stream) {
    nccl.call<Nccl::Reduce>("ncclAllReduce", rank.input(), rank.output(), count, Nccl::kFloat32,
                            Nccl::kSum, group, stream);
  };
  const auto sum = [&](int /*rank*/, std::size_t index, std::size_t /*count*/) {
    float total = 0;
    for (int peer = 0; peer < gpus; ++peer) total += link_value(peer, index);
    return total;
  };
  const auto swap = [&](const Rank& rank, std::size_t count, void* group, cudaStream_t stream) {
    const std::size_t piece = count / gpus;
    for (int peer = 0; peer < gpus; ++peer) {
      nccl.call<Nccl::Transfer>("ncclSend", rank.input() + peer * piece, piece, Nccl::kFloat32,
                                peer, group, stream);
      nccl.call<Nccl::Transfer>("ncclRecv", rank.output() + peer * piece, piece, Nccl::kFloat32,
                                peer, group, stream);
    }
  };
  const auto swapped = [&](int rank, std::size_t index, std::size_t count) {
    const std::size_t piece = count / gpus;
    return link_value(static_cast<int>(index / piece), rank * piece + index % piece);
  };
  sweep_sizes(ranks, gpus, {"all_reduce", on_each(reduce), sum}, report);
  sweep_sizes(ranks, gpus, {"all_to_all", on_each(swap), swapped}, report);
  for (void* group : groups) nccl.call<int(void*)>("ncclCommDestroy", group);
}

}  // namespace

void measure_gpu_links(const LinkReport& report) {
  int visible = 0;
  check(cudaGetDeviceCount(&visible), "counting the GPUs");
  if (visible < 2) throw CannotMeasure("only one GPU is visible");
  const std::shared_ptr<void> back_to_first(nullptr, [](void* /*none*/) { cudaSetDevice(0); });
  std::vector<Rank> ranks(visible);
  for (int gpu = 0; gpu < visible; ++gpu) ranks[gpu] = make_rank(gpu);
  measure_peer_copies(std::span(ranks).first(2), report);
  const Nccl nccl;
  for (int gpus = 2; gpus < 2 * visible; gpus *= 2) {
    measure_collectives(nccl, std::span(ranks).first(std::min(gpus, visible)), report);
  }
}

std::string nccl_version() {
  auto* const version = Nccl{}.library.find<int(int*)>("ncclGetVersion");
  int code = 0;
  if (version == nullptr || version(&code) != 0) return {};
  return fmt::format("{}.{}.{}", code / 10'000, code / 100 % 100, code % 100);
}

}  // namespace moesim::kernels
