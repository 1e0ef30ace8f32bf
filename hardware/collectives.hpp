#pragma once

#include <vector>

#include "hardware/profile.hpp"
#include "hardware/topology.hpp"

namespace moesim {

// Messages among the ranks of a group, in row-major matrices with a row for each sender.
struct TokenTraffic {
  std::vector<float> to_rank;    // ranks x ranks
  std::vector<float> to_domain;  // ranks x domains; only the normal mode reads it
};

enum class ExchangeMode {
  kAllToAll,    // NCCL: each message goes straight to its rank
  kNormal,      // DeepEP: a token goes once to each NVLink domain, then once to each rank in it
  kLowLatency,  // DeepEP: a token goes straight to each of its experts
};

struct ExchangeTime {
  Seconds dispatch{};
  Seconds combine{};
};

// Times the collectives of one group of GPUs from the bytes on each link. A group of one takes no
// time. Sizes are as nccl-tests defines them.
class Collectives {
 public:
  // `alongside`: groups that run the same collective at the same time, and may share links.
  Collectives(const Topology& topology, const Profile& profile, std::vector<GpuId> group,
              const std::vector<std::vector<GpuId>>& alongside = {});

  int ranks() const;
  // The group's NVLink domains, numbered from 0.
  int domains() const;
  int domain_of(int rank) const;

  Seconds all_reduce(Bytes size) const;  // the engine's own kernel where it has one
  Seconds all_gather(Bytes size) const;
  Seconds reduce_scatter(Bytes size) const;

  // An uneven all-to-all and its way back, from the size of one message in each direction.
  ExchangeTime exchange(ExchangeMode mode, const TokenTraffic& traffic, Bytes dispatched,
                        Bytes combined) const;
};

// One message between two GPUs on idle links.
Seconds send_time(const Topology& topology, const Profile& profile, GpuId from, GpuId to,
                  Bytes size);

}  // namespace moesim
