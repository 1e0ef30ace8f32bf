// How one run's figures depend on the factors of the serving evidence, from that run alone.
#pragma once

#include <vector>

#include "sim/result.hpp"

namespace moesim::detail {

// Each term's share of a figure; they add up to 1 over the pools.
struct PoolShares {
  TermValues factors{};  // under which the run was simulated
  TermValues ttft{};
  TermValues ttft_p50{};
  TermValues ttft_p99{};
  TermValues tpot{};
  TermValues itl_p50{};
  TermValues e2e{};
  TermValues steps{};  // of this pool's own; for power
};

// A request's wait for its first token, or for each further one, is made of the steps that its pool
// runs meanwhile.
std::vector<PoolShares> term_shares(const Result& result);

}  // namespace moesim::detail
