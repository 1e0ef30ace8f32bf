// Inter-token latency.
#pragma once

#include <vector>

#include "core/statistics.hpp"
#include "sim/scheduling/sequence.hpp"

namespace moesim {

// Records the gaps between the chunks that a rank's decoding requests stream, a step at a time.
class TokenGaps {
 public:
  TokenGaps(int stream_interval, Histogram& gaps_ms) : ends_(stream_interval), gaps_ms_(&gaps_ms) {}

  // Its next gap runs from its own last token, not from the rank's last decode step.
  void joined(Sequence& sequence) { newcomers_.push_back(&sequence); }
  void left(Sequence& sequence);

  void decoded(int requests, Duration now);
  // The same requests, in that many further steps of one length.
  void decoded_again(int requests, int steps, Duration length);

 private:
  std::vector<Duration> ends_;  // of the last decode steps, as a ring
  std::size_t next_ = 0;
  std::size_t steps_in_a_row_ = 0;
  Duration last_end_{};
  std::vector<Sequence*> newcomers_;
  Histogram* gaps_ms_;
};

}  // namespace moesim
