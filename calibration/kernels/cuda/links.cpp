#include "calibration/kernels/cuda/links.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <future>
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

  using Gather = int(const void* in, void* out, std::size_t count, int type, void* group,
                     cudaStream_t);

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
  Launch launch;
  // `count` is the values of the larger of the input and the output, as nccl-tests counts them.
  std::function<void(const Rank&, std::size_t count)> queue;
  std::function<float(int rank, std::size_t index, std::size_t count)> expected;
  int output_parts = 1;  // a rank receives count / this
};

// Each rank has a thread: NCCL warns that one thread which launches the graphs of all may deadlock.
void on_each_rank(std::span<const Rank> ranks,
                  const std::function<void(const Rank&, std::size_t)>& work) {
  std::vector<std::future<void>> threads;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    threads.push_back(std::async(std::launch::async, [&, i] {
      ranks[i].select();
      work(ranks[i], i);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

bool delivered(std::span<const Rank> ranks, const Exchange& exchange, std::size_t count) {
  constexpr std::size_t kChecked = 64;
  for (const Rank& rank : ranks) {
    for (std::size_t i = 0; i < kChecked; ++i) {
      const std::size_t index = i * (count / exchange.output_parts - 1) / (kChecked - 1);
      float got = 0;
      check(cudaMemcpy(&got, rank.output() + index, sizeof(got), cudaMemcpyDefault), "a copy");
      if (got != exchange.expected(rank.gpu, index, count)) return false;
    }
  }
  return true;
}

// A time is the mean of several calls in a row, on the slowest rank. There are none if the timed
// calls delivered the wrong values.
std::vector<Seconds> time_exchange(std::span<const Rank> ranks, const Exchange& exchange,
                                   std::size_t count) {
  constexpr int kRepeats = 7;
  const int calls = count * sizeof(float) > (1 << 24) ? 4 : 20;
  const auto queue_calls = [&](const Rank& rank) {
    for (int call = 0; call < calls; ++call) exchange.queue(rank, count);
  };
  on_each_rank(
      ranks, [&](const Rank& rank, std::size_t /*place*/) {  // NCCL connects at a first call
        exchange.queue(rank, count);
        check(cudaMemsetAsync(rank.output(), 0xFF, count * sizeof(float), rank.stream.get()),
              "clearing a buffer");
        check(cudaStreamSynchronize(rank.stream.get()), "a collective");
      });
  std::vector<Owned<cudaGraphExec_t>> graphs(ranks.size());
  on_each_rank(ranks, [&](const Rank& rank, std::size_t place) {
    if (exchange.launch == Launch::kGraph)
      graphs[place] = capture_graph(rank.stream.get(), [&] { queue_calls(rank); });
  });
  std::vector<std::array<Seconds, kRepeats>> of_ranks(ranks.size());
  on_each_rank(ranks, [&](const Rank& rank, std::size_t place) {
    const auto round = [&] {
      if (!graphs[place]) return queue_calls(rank);
      check(cudaGraphLaunch(graphs[place].get(), rank.stream.get()), "replaying a graph");
    };
    for (Seconds& time : of_ranks[place]) {
      round();  // which brings the ranks together
      check(cudaEventRecord(rank.start.get(), rank.stream.get()), "recording an event");
      round();
      check(cudaEventRecord(rank.end.get(), rank.stream.get()), "recording an event");
      time = time_between(rank.start, rank.end) / calls;
    }
  });
  if (!delivered(ranks, exchange, count)) return {};
  std::vector<Seconds> times(kRepeats);
  for (const auto& own : of_ranks) {
    for (int i = 0; i < kRepeats; ++i) times[i] = std::max(times[i], own[i]);
  }
  return times;
}

// `gpus` take part, and `ranks` are those that receive.
void sweep_sizes(std::span<const Rank> ranks, int gpus, const Exchange& exchange,
                 const LinkReport& report) {
  int atomics = 0;  // which PCIe does not carry
  check(cudaDeviceGetP2PAttribute(&atomics, cudaDevP2PAttrNativeAtomicSupported, 0, gpus - 1),
        "asking about a link");
  for (std::size_t bytes = kLeastLinkBytes; bytes <= kMostLinkBytes; bytes *= 4) {
    const std::size_t count = bytes / sizeof(float) / gpus * gpus;
    report({exchange.name, atomics != 0 ? "nvlink" : "pcie", gpus, count * sizeof(float),
            time_exchange(ranks, exchange, count), exchange.launch});
  }
}

Exchange peer_copy(const Rank& from, const Rank& to) {
  for (const auto& [own, other] : {std::pair{&from, &to}, {&to, &from}}) {
    own->select();
    // Without direct access, the driver copies through the host.
    if (cudaDeviceEnablePeerAccess(other->gpu, 0) != cudaSuccess) cudaGetLastError();
  }
  const auto queue = [&from](const Rank& rank, std::size_t count) {
    check(cudaMemcpyPeerAsync(rank.output(), rank.gpu, from.input(), from.gpu,
                              count * sizeof(float), rank.stream.get()),
          "a peer copy");
  };
  const auto expected = [&from](int /*rank*/, std::size_t index, std::size_t /*count*/) {
    return link_value(from.gpu, index);
  };
  return {"p2p", Launch::kEager, queue, expected};
}

// A GPU with a bad link is slow from both of its neighbours, and each of them from only one.
void measure_each_link(std::span<const Rank> ranks, const LinkReport& report) {
  const std::size_t gpus = ranks.size();
  for (std::size_t to = 0; to < gpus; ++to) {
    const auto from = [&](std::size_t peer) {
      return time_exchange(ranks.subspan(to, 1), peer_copy(ranks[peer % gpus], ranks[to]),
                           kMostLinkBytes / sizeof(float));
    };
    // An empty list, of a wrong copy, is the lesser.
    report({"p2p", "", 2, kMostLinkBytes, std::min(from(to + 1), from(to + gpus - 1)),
            Launch::kEager, ranks[to].gpu});
  }
}

std::vector<Exchange> collectives_of(const Nccl& nccl, const std::vector<void*>& groups) {
  const int gpus = static_cast<int>(groups.size());
  const auto reduce = [&](const char* name, int parts) {
    return [&, name, parts](const Rank& rank, std::size_t count) {
      nccl.call<Nccl::Reduce>(name, rank.input(), rank.output(), count / parts, Nccl::kFloat32,
                              Nccl::kSum, groups[rank.gpu], rank.stream.get());
    };
  };
  const auto sum = [gpus](int /*rank*/, std::size_t index, std::size_t /*count*/) {
    float total = 0;
    for (int peer = 0; peer < gpus; ++peer) total += link_value(peer, index);
    return total;
  };
  const auto scattered = [gpus, sum](int rank, std::size_t index, std::size_t count) {
    return sum(rank, count / gpus * rank + index, count);
  };
  const auto gather = [&, gpus](const Rank& rank, std::size_t count) {
    nccl.call<Nccl::Gather>("ncclAllGather", rank.input(), rank.output(), count / gpus,
                            Nccl::kFloat32, groups[rank.gpu], rank.stream.get());
  };
  const auto gathered = [gpus](int /*rank*/, std::size_t index, std::size_t count) {
    const std::size_t piece = count / gpus;
    return link_value(static_cast<int>(index / piece), index % piece);
  };
  const auto swap = [&, gpus](const Rank& rank, std::size_t count) {
    const std::size_t piece = count / gpus;
    nccl.call<int()>("ncclGroupStart");
    for (int peer = 0; peer < gpus; ++peer) {
      for (const auto& [name, buffer] :
           {std::pair{"ncclSend", rank.input()}, {"ncclRecv", rank.output()}})
        nccl.call<Nccl::Transfer>(name, buffer + peer * piece, piece, Nccl::kFloat32, peer,
                                  groups[rank.gpu], rank.stream.get());
    }
    nccl.call<int()>("ncclGroupEnd");
  };
  const auto swapped = [gpus](int rank, std::size_t index, std::size_t count) {
    const std::size_t piece = count / gpus;
    return link_value(static_cast<int>(index / piece), rank * piece + index % piece);
  };
  return {{"all_reduce", Launch::kGraph, reduce("ncclAllReduce", 1), sum},
          {"all_gather", Launch::kGraph, gather, gathered},
          {"reduce_scatter", Launch::kGraph, reduce("ncclReduceScatter", gpus), scattered, gpus},
          {"all_to_all", Launch::kGraph, swap, swapped}};
}

void measure_collectives(const Nccl& nccl, std::span<const Rank> ranks, const LinkReport& report) {
  const int gpus = static_cast<int>(ranks.size());
  std::vector<void*> groups(gpus);
  nccl.call<int(void**, int, const int*)>("ncclCommInitAll", groups.data(), gpus, nullptr);
  for (const Exchange& exchange : collectives_of(nccl, groups))
    sweep_sizes(ranks, gpus, exchange, report);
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
  sweep_sizes(std::span(ranks).subspan(1, 1), 2, peer_copy(ranks[0], ranks[1]), report);
  measure_each_link(ranks, report);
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
