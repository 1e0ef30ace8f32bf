// A workload's traffic held at its peak and continued without end, to find its steady state.
#pragma once

#include "workloads/workload.hpp"

namespace moesim::detail {

// Passes everything on to another source, so that a subclass changes only what it needs to.
class ForwardingSource : public RequestSource {
 public:
  explicit ForwardingSource(std::unique_ptr<RequestSource> inner) : inner_(std::move(inner)) {}

  std::optional<Request> next() override { return inner_->next(); }
  std::optional<Request> after(const Request& ended, Duration now) override {
    return inner_->after(ended, now);
  }
  std::optional<Request> also_after() override { return inner_->also_after(); }
  double progress() const override { return inner_->progress(); }
  std::int64_t failed_rows() const override { return inner_->failed_rows(); }
  Warnings warnings() const override { return inner_->warnings(); }

 protected:
  std::unique_ptr<RequestSource> inner_;
};

// Assumed, to tell how far the sessions of a filled start have come: the time of an output token.
inline constexpr Seconds kAssumedTokenTime = milliseconds(15);

// A trace without `repeat` is repeated too, each time with contents that share nothing with the
// earlier ones; it may not be in a closed loop. With `filled`, generated sessions that began before
// time 0 are under way.
std::unique_ptr<RequestSource> open_endless(Workload workload, Seed seed, bool filled);

// The requests that begin in that part of an open loop, the first of them at time 0.
std::unique_ptr<RequestSource> open_excerpt(const Workload& workload, Seed seed, Seconds from,
                                            Seconds to);

}  // namespace moesim::detail
