// The simulation's clock and its pending events. Ties in time go in the order of scheduling, so a
// run is repeatable.
#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

#include "core/error.hpp"
#include "core/units.hpp"

namespace moesim {

// Runs actions in the order of (time, serial number).
class EventQueue {
 public:
  using Action = std::function<void()>;

  // A century, well inside what 64 bits of nanoseconds hold.
  static constexpr Duration kEndOfTime = std::chrono::hours{24 * 365 * 100};

  Duration now() const { return now_; }
  bool empty() const { return due_.empty(); }

  void at(Duration time, Action action);
  void after(Seconds delay, Action action);
  void run_next();

 private:
  struct Entry {
    Duration time;
    std::uint64_t serial;
    std::uint32_t action;

    bool operator<(const Entry& other) const {
      return time != other.time ? time > other.time : serial > other.serial;
    }
  };

  std::vector<Entry> due_;       // a heap
  std::vector<Action> actions_;  // apart from the heap, so that sifting moves little
  std::vector<std::uint32_t> free_actions_;
  std::uint64_t serial_ = 0;
  Duration now_{};
};

// `start` + `delay`, or an InputError if that is past the end of time.
Duration later(Duration start, Seconds delay);

}  // namespace moesim
