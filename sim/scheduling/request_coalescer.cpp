#include "sim/scheduling/request_coalescer.hpp"

#include <algorithm>
#include <utility>

namespace moesim {

void RequestCoalescer::add(Sequence& sequence) {
  if (packing_ && sequence.request.input_tokens <= packing_->short_tokens)
    return pack(sequence, *packing_);
  Sequence* const alone = &sequence;
  if (!window_) return release_({&alone, 1});
  offer({{alone}, sequence.request.input_tokens});
}

void RequestCoalescer::pack(Sequence& sequence, const Packing& packing) {
  if (open_pack_.sequences.empty()) {
    events_->after(milliseconds(packing.max_wait_ms), [this, number = packs_] {
      if (packs_ == number) send_pack();
    });
  }
  open_pack_.sequences.push_back(&sequence);
  open_pack_.tokens += sequence.request.input_tokens;
  if (open_pack_.tokens >= packing.pack_tokens) send_pack();
}

void RequestCoalescer::send_pack() {
  ++packs_;
  offer(std::exchange(open_pack_, {}));
}

void RequestCoalescer::offer(Bundle bundle) {
  if (!window_) return release_(bundle.sequences);
  if (held_.empty()) schedule_scan(*window_);
  bundle.held_since = events_->now();
  held_.push_back(std::move(bundle));
}

void RequestCoalescer::schedule_scan(const WindowedBatching& window) {
  const Duration period = to_clock(milliseconds(window.scan_ms));
  events_->at((events_->now() / period + 1) * period, [this, &window] { scan(window); });
}

void RequestCoalescer::scan(const WindowedBatching& window) {
  std::vector<Bundle> parcels = std::exchange(held_, {});
  std::stable_sort(parcels.begin(), parcels.end(),
                   [](const Bundle& a, const Bundle& b) { return a.tokens < b.tokens; });
  const Duration overdue = events_->now() - to_clock(milliseconds(window.max_wait_ms));
  for (auto first = parcels.begin(); first != parcels.end();) {
    auto end = first;
    while (end != parcels.end() && end - first < window.max_requests &&
           end->tokens - first->tokens < window.length_difference) {
      ++end;
    }
    const bool due =
        std::any_of(first, end, [&](const Bundle& p) { return p.held_since <= overdue; });
    if (end - first < window.min_requests && !due) {
      held_.push_back(std::move(*first++));  // the next may begin a larger group
      continue;
    }
    std::vector<Sequence*> group;
    for (; first != end; ++first)
      group.insert(group.end(), first->sequences.begin(), first->sequences.end());
    ++window_groups_;
    release_(group);
  }
  if (!held_.empty()) schedule_scan(window);
}

}  // namespace moesim
