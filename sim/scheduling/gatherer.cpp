#include "sim/scheduling/gatherer.hpp"

#include <algorithm>
#include <utility>

namespace moesim {

void Gatherer::add(Sequence& sequence) {
  if (packing_ && sequence.request.input_tokens <= packing_->short_tokens)
    return pack(sequence, *packing_);
  Sequence* const alone = &sequence;
  if (!window_) return release_({&alone, 1});
  offer({{alone}, sequence.request.input_tokens});
}

void Gatherer::pack(Sequence& sequence, const Packing& packing) {
  if (open_pack_.sequences.empty()) {
    events_->after(milliseconds(packing.max_wait_ms), [this, number = packs_] {
      if (packs_ == number) send_pack();
    });
  }
  open_pack_.sequences.push_back(&sequence);
  open_pack_.tokens += sequence.request.input_tokens;
  if (open_pack_.tokens >= packing.pack_tokens) send_pack();
}

void Gatherer::send_pack() {
  ++packs_;
  offer(std::exchange(open_pack_, {}));
}

void Gatherer::offer(Parcel parcel) {
  if (!window_) return release_(parcel.sequences);
  if (held_.empty()) schedule_scan(*window_);
  parcel.held_since = events_->now();
  held_.push_back(std::move(parcel));
}

void Gatherer::schedule_scan(const WindowedBatching& window) {
  const Duration period = to_clock(milliseconds(window.scan_ms));
  events_->at((events_->now() / period + 1) * period, [this, &window] { scan(window); });
}

void Gatherer::scan(const WindowedBatching& window) {
  std::vector<Parcel> parcels = std::exchange(held_, {});
  std::stable_sort(parcels.begin(), parcels.end(),
                   [](const Parcel& a, const Parcel& b) { return a.tokens < b.tokens; });
  const Duration overdue = events_->now() - to_clock(milliseconds(window.max_wait_ms));
  for (auto first = parcels.begin(); first != parcels.end();) {
    auto end = first;
    while (end != parcels.end() && end - first < window.max_requests &&
           end->tokens - first->tokens < window.length_difference) {
      ++end;
    }
    const bool due =
        std::any_of(first, end, [&](const Parcel& p) { return p.held_since <= overdue; });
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
