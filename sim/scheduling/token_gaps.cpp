#include "sim/scheduling/token_gaps.hpp"

#include <algorithm>

namespace moesim {

void TokenGaps::left(Sequence& sequence) {
  if (std::erase(newcomers_, &sequence) == 0) sequence.last_token_at = last_end_;
}

// With a stream interval of n, one request in n sends a chunk at each step, n steps after its last.
void TokenGaps::decoded(int requests, Duration now) {
  const std::size_t interval = ends_.size();
  const auto veterans = static_cast<double>(requests - std::ssize(newcomers_));
  if (veterans == 0) steps_in_a_row_ = 0;
  if (interval == 1) {
    gaps_ms_->add(in_ms(now - last_end_), veterans);
  } else if (steps_in_a_row_ >= interval) {
    gaps_ms_->add(in_ms(now - ends_[next_]), requests / static_cast<double>(interval));
  }
  for (Sequence* sequence : newcomers_) {
    if (!sequence->first_token_at) {
      sequence->first_token_at = now;
    } else if (interval == 1) {
      gaps_ms_->add(in_ms(now - sequence->last_token_at));
    }
  }
  newcomers_.clear();
  ends_[next_] = last_end_ = now;
  if (++next_ == interval) next_ = 0;
  ++steps_in_a_row_;
}

void TokenGaps::decoded_again(int requests, int steps, Duration length) {
  if (ends_.size() > 1) {
    for (int step = 0; step < steps; ++step) decoded(requests, last_end_ + length);
  } else if (steps > 0) {
    gaps_ms_->add(in_ms(length), 1.0 * requests * steps);
    last_end_ += steps * length;
  }
}

}  // namespace moesim
