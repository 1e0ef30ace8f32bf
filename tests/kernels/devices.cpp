#include "tests/kernels/devices.hpp"

#include <algorithm>
#include <numeric>

#include "calibration/kernels/portable/attention_warp.hpp"
#include "calibration/kernels/portable/expert_block.hpp"
#include "tests/kernels/model_gpu.hpp"

namespace moesim::kernels {
namespace {

struct ThreadTeam {
  static constexpr int kSize = 3;

  Board<kSize>& board;
  int member;

  int rank() const { return member; }
  int size() const { return kSize; }

  template <class T>
  T sum(T value) const {
    const auto all = board.gather(member, value);
    return std::accumulate(all.begin(), all.end(), T{});
  }
  template <class T>
  T max(T value) const {
    return std::ranges::max(board.gather(member, value));
  }
  int before(int value) const {
    const auto all = board.gather(member, value);
    return std::accumulate(all.begin(), all.begin() + member, 0);
  }
};

class ThreadedDevice : public CpuLike {
 public:
  ThreadedDevice() { info_.methods = {ExpertMethod::kMma, ExpertMethod::kWgmma}; }

  void run(const Kernel& kernel) override {
    std::visit([this](const auto& call) { this->execute(call); }, kernel);
  }

 private:
  template <class Call>
  void execute(const Call& call) {
    cpu_->run(call);
  }

  template <class Call>
  requires(Call::kTeam > 1) void execute(const Call& call) {
    Board<ThreadTeam::kSize> board;
    in_threads(ThreadTeam::kSize, [&](int member) {
      for (int job = 0; job < call.jobs(); ++job) call(job, ThreadTeam{board, member});
    });
  }

  static void execute(const ExpertGemm& call) {
    with_expert_block(call, [](const auto& block) { run_on_model(block); });
  }
  static void execute(const PagedAttention& call) {
    EXPECT_TRUE(with_attention_warp(call, [](const auto& block) { run_on_model(block); }));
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
