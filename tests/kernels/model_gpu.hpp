#pragma once

#include <array>
#include <barrier>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "calibration/kernels/portable/team.hpp"

namespace moesim::kernels {

template <class Work>
void in_threads(int count, const Work& work) {
  std::vector<std::jthread> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::jthread(work, i);
}

// Each member leaves a value, and reads everyone's. The board has two sides, used in turn.
template <int kSize>
class Board {
 public:
  template <class T>
  std::array<T, kSize> gather(int member, const T& value) {
    static_assert(sizeof(T) <= sizeof(Note));
    auto& side = sides_[turns_[member]++ % 2];
    write(&side[member], value);
    barrier_.arrive_and_wait();
    std::array<T, kSize> all;
    for (int i = 0; i < kSize; ++i) all[i] = read<T>(&side[i]);
    return all;
  }

 private:
  using Note = std::array<std::uint32_t, 6>;
  std::barrier<> barrier_{kSize};
  std::array<std::array<Note, kSize>, 2> sides_{};
  std::array<unsigned, kSize> turns_{};
};

struct ModelBlock {
  ModelBlock(int threads, int bytes)
      : barrier(threads), warps(threads / kWarp), memory(bytes, '\xFF') {}

  std::barrier<> barrier;
  std::vector<Board<kWarp>> warps;
  std::vector<char> memory;
};

// One thread's view of the instructions in cuda/instructions.cuh, after the PTX manual. Whatever is
// asynchronous spoils its target at once and finishes as late as it may, so a missing wait shows.
class ModelGpu {
 public:
  ModelGpu(ModelBlock& block, int thread) : block_(block), thread_(thread) {}

  int thread() const { return thread_; }
  void sync() { block_.barrier.arrive_and_wait(); }
  char* shared() { return block_.memory.data(); }
  static std::uint32_t address(int offset) { return offset; }
  float exchange(float value, int lanes) { return in_warp(value)[lane() ^ lanes]; }

  void copy(int offset, const char* from, bool wanted) {
    char* to = shared() + offset;
    std::memset(to, 0xFF, 16);
    copies_.add([=] { write(to, wanted ? read<Words<4>>(from) : Words<4>{}); });
  }
  void commit_copies() { copies_.commit(); }
  template <int kPending>
  void wait_for_copies() {
    copies_.finish(kPending);
  }

  // Lanes 8i to 8i + 7 name the rows of matrix i, and four lanes share out each row.
  Words<4> load_matrices(int offset) {
    const auto rows = in_warp(offset);
    Words<4> out;
    for (int i = 0; i < 4; ++i)
      out.word[i] = read<std::uint32_t>(shared() + rows[8 * i + lane() / 4] + lane() % 4 * 4);
    return out;
  }

  // Lane 4r + t holds word t of each half of A's rows r and r + 8, and of B's column r.
  template <Format kFormat>
  void mma(float* d, const Words<4>& a, std::uint32_t b0, std::uint32_t b1) {
    const auto all = in_warp(std::array{a.word[0], a.word[1], a.word[2], a.word[3], b0, b1});
    for (int i = 0; i < 4; ++i) {
      for (int t = 0; t < 4; ++t) {
        const std::uint32_t* row = all[lane() / 4 * 4 + t].data();
        const std::uint32_t* column = all[(lane() % 4 * 2 + i % 2) * 4 + t].data();
        d[i] += dot<kFormat>(row[i / 2], column[4]) + dot<kFormat>(row[2 + i / 2], column[5]);
      }
    }
  }

  template <Format kFormat, int kCount>
  void wgmma(float (&d)[kCount], std::uint64_t a, std::uint64_t b) {
    products_.add([this, &d, a, b] {
      for (int i = 0; i < kCount; ++i) {
        const int row = thread_ % 128 / kWarp * 16 + lane() / 4 + i / 2 % 2 * 8;
        const int column = i / 4 * 8 + lane() % 4 * 2 + i % 2;
        for (int byte = 0; byte < 32; byte += 4)
          d[i] += dot<kFormat>(word_at(a, row, byte), word_at(b, column, byte));
      }
    });
  }
  void commit_products() { products_.commit(); }
  template <int kPending>
  void wait_for_products() {
    products_.finish(kPending);
  }
  // Fences: a CPU's threads need none beside the barrier.
  void publish_copies() {}
  void begin_products() {}
  void pin(float* /*sums*/) {}

 private:
  class Groups {
   public:
    void add(std::function<void()> work) { groups_.back().push_back(std::move(work)); }
    void commit() { groups_.emplace_back(); }
    void finish(std::size_t pending) {
      for (; groups_.size() > pending + 1; groups_.pop_front()) {
        for (const auto& work : groups_.front()) work();
      }
    }

   private:
    std::deque<std::vector<std::function<void()>>> groups_{1};
  };

  int lane() const { return thread_ % kWarp; }

  template <class T>
  std::array<T, kWarp> in_warp(const T& value) {
    return block_.warps[thread_ / kWarp].gather(lane(), value);
  }

  template <Format kFormat>
  static float dot(std::uint32_t a, std::uint32_t b) {
    constexpr auto kWiden = kFormat == Format::kFp8 ? from_fp8 : from_bf16;
    float sum = 0;
    for (int bit = 0; bit < 32; bit += 8 * size_of(kFormat))
      sum += kWiden(a >> bit) * kWiden(b >> bit);
    return sum;
  }

  // Swizzle mode 1 folds bits 7 to 9 of an address into bits 4 to 6.
  std::uint32_t word_at(std::uint64_t descriptor, int row, int byte) {
    std::uint64_t place = (descriptor & 0x3FFF) * 16 +
                          (descriptor >> 32 & 0x3FFF) * 16 * (row / 8) + row % 8 * 128 + byte;
    if (descriptor >> 62 == 1) place ^= (place >> 7 & 7) << 4;
    return read<std::uint32_t>(shared() + place);
  }

  ModelBlock& block_;
  int thread_;
  Groups copies_, products_;
};

template <class Block>
void run_on_model(const Block& kernel) {
  ModelBlock block(Block::kThreads, Block::kSharedBytes);
  in_threads(Block::kThreads, [&](int thread) {
    for (int index = 0; index < kernel.blocks(); ++index) {
      ModelGpu gpu(block, thread);
      kernel(index, gpu);
      gpu.sync();
    }
  });
}

}  // namespace moesim::kernels
