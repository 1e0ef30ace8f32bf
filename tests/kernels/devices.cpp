#include "tests/kernels/devices.hpp"

#include <algorithm>
#include <barrier>
#include <numeric>
#include <thread>

namespace moesim::kernels {
namespace {

// Members leave their values on a board, for all to read.
template <int kSize>
struct Board {
  std::barrier<> barrier{kSize};
  std::array<const void*, kSize> notes{};
};

template <int kSize>
struct ThreadTeam {
  Board<kSize>& board;
  int member;

  int rank() const { return member; }
  int size() const { return kSize; }

  template <class T>
  std::array<T, kSize> gather(const T& value) const {
    board.notes[member] = &value;
    board.barrier.arrive_and_wait();
    std::array<T, kSize> all;
    for (int i = 0; i < kSize; ++i) all[i] = *static_cast<const T*>(board.notes[i]);
    board.barrier.arrive_and_wait();
    return all;
  }
  template <class T>
  T sum(T value) const {
    const auto all = gather(value);
    return std::accumulate(all.begin(), all.end(), T{});
  }
  template <class T>
  T max(T value) const {
    return std::ranges::max(gather(value));
  }
  int before(int value) const {
    const auto all = gather(value);
    return std::accumulate(all.begin(), all.begin() + member, 0);
  }
};

template <int kSize, class Work>
void as_team(const Work& work) {
  Board<kSize> board;
  std::array<std::jthread, kSize> threads;
  for (int member = 0; member < kSize; ++member) {
    threads[member] = std::jthread([&, member] { work(ThreadTeam<kSize>{board, member}); });
  }
}

class ThreadedDevice : public CpuLike {
 public:
  void run(const Kernel& kernel) override {
    std::visit([this](const auto& call) { execute(call); }, kernel);
  }

 private:
  template <class Call>
  void execute(const Call& call) {
    cpu_->run(call);
  }

  template <class Call>
  requires(Call::kTeam > 1) void execute(const Call& call) {
    as_team<3>([&](const auto& team) {
      for (int job = 0; job < call.jobs(); ++job) call(job, team);
    });
  }
};

}  // namespace

std::unique_ptr<Device> open_threaded() { return std::make_unique<ThreadedDevice>(); }

void OnEachDevice::SetUp() {
  try {
    if (GetParam() == "cuda") device_ = open_cuda();
  } catch (const CannotMeasure& reason) {
    GTEST_SKIP() << "needs a GPU: " << reason.what();
  }
  if (!device_) device_ = GetParam() == "cpu" ? open_cpu() : open_threaded();
}

}  // namespace moesim::kernels
