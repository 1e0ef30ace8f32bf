#include "core/parallel.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>

namespace moesim {
namespace {

// A caller reads what its loop has filled in, so the loop may throw but never return half done.
TEST(ForEachIndex, AnExceptionElsewhereLeavesAnInnerLoopWhole) {
  constexpr int kInner = 50;
  std::atomic<int> cut_short = 0;
  const auto outer = [&](std::size_t job) {
    if (job == 1) {
      std::this_thread::sleep_for(std::chrono::milliseconds{10});
      throw std::runtime_error("stopped");
    }
    std::atomic<int> done = 0;
    for_each_index(kInner, [&](std::size_t) {
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
      ++done;
    });
    if (done != kInner) ++cut_short;
  };
  EXPECT_THROW(for_each_index(2, outer), std::runtime_error);
  EXPECT_EQ(cut_short, 0);
}

}  // namespace
}  // namespace moesim
