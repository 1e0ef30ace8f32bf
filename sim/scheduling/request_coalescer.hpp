// Client packing and windowed batching.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "sim/events/event_queue.hpp"
#include "sim/scenario/controls.hpp"
#include "sim/scheduling/sequence.hpp"

namespace moesim {

// Holds requests back so that they reach one rank together: first the client's packing, then the
// server's windowed batching. With neither, each request passes straight through.
class RequestCoalescer {
 public:
  using Release = std::function<void(std::span<Sequence* const>)>;

  RequestCoalescer(const Controls& controls, EventQueue& events, Release release)
      : packing_(controls.packing),
        window_(controls.windowed_batching),
        events_(&events),
        release_(std::move(release)) {}

  void add(Sequence& sequence);

  std::int64_t packs() const { return packs_; }
  std::int64_t window_groups() const { return window_groups_; }

 private:
  // A request, or a pack that counts as one.
  struct Bundle {
    std::vector<Sequence*> sequences;
    int tokens = 0;
    Duration held_since{};
  };

  void pack(Sequence& sequence, const Packing& packing);
  void send_pack();
  void offer(Bundle bundle);
  void schedule_scan(const WindowedBatching& window);
  void scan(const WindowedBatching& window);

  std::optional<Packing> packing_;
  std::optional<WindowedBatching> window_;
  EventQueue* events_;
  Release release_;
  Bundle open_pack_;
  std::vector<Bundle> held_;
  std::int64_t packs_ = 0;
  std::int64_t window_groups_ = 0;
};

using Gatherer [[deprecated("now RequestCoalescer")]] = RequestCoalescer;

}  // namespace moesim
