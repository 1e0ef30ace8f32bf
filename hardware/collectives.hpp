// The time of collectives and point-to-point sends, from link loads and a profile's fits.
#pragma once

#include <array>
#include <vector>

#include "hardware/link_loads.hpp"
#include "hardware/profile.hpp"
#include "hardware/topology.hpp"

namespace moesim {

enum class ExchangeMode {
  kAllToAll,    // NCCL: each message goes straight to its rank
  kNormal,      // DeepEP: a token goes once to each NVLink domain, then once to each rank in it
  kLowLatency,  // DeepEP: a token goes straight to each of its experts
  kOneSided,    // TensorRT-LLM's over NVLink; tokens move as in kNormal, as they do in the next two
  kTwoSided,
  kMori,  // AMD's
};

constexpr bool is_relayed(ExchangeMode mode) {
  return mode != ExchangeMode::kAllToAll && mode != ExchangeMode::kLowLatency;
}

struct ExchangeTime {
  Seconds dispatch{};
  Seconds combine{};
};

// Turns a load into time. The simulator and the fitter both use it.
Seconds collective_time(const CollectiveFit& fit, const LinkLoad& load, Bytes size);

// Times the collectives of one group of GPUs from the bytes on each link. A group of one takes no
// time. Sizes are as nccl-tests defines them.
class Collectives {
 public:
  // `alongside`: groups that run the same collective at the same time, and may share links.
  // Without `exchanges` it cannot time one, and need not search other GPUs' profiles for them.
  Collectives(const Topology& topology, const Profile& profile, const GpuGroup& group,
              const std::vector<GpuGroup>& alongside = {}, bool exchanges = true);

  int ranks() const { return links_.ranks(); }
  // The group's NVLink domains, numbered from 0.
  int domains() const { return links_.domains(); }
  int domain_of(int rank) const { return links_.domain_of(rank); }
  // And its nodes, likewise.
  int nodes() const { return node_of_.empty() ? 0 : node_of_.back() + 1; }
  int node_of(int rank) const { return node_of_[rank]; }
  bool crosses_network() const { return moesim::crosses_network(links_.farthest()); }

  Seconds all_reduce(Bytes size) const;  // the engine's own kernel where it has one
  Seconds all_gather(Bytes size) const;
  Seconds reduce_scatter(Bytes size) const;

  // An uneven all-to-all and its way back, from the size of one message in each direction.
  ExchangeTime exchange(ExchangeMode mode, const TokenTraffic& traffic, Bytes dispatched,
                        Bytes combined) const;
  // The same in two steps. A load grows in proportion to its traffic.
  LinkLoad exchange_load(ExchangeMode mode, const TokenTraffic& traffic) const;
  ExchangeTime exchange_time(ExchangeMode mode, const LinkLoad& load, Bytes dispatched,
                             Bytes combined) const;

  // Adds the doubts about an operation that the run uses: borrowed or extrapolated numbers.
  void check(Collective operation, Warnings& warnings) const;
  void check(ExchangeMode mode, Warnings& warnings) const;

 private:
  Seconds time(Collective operation, const LinkLoad& load, Bytes size) const;

  ExchangeLinks links_;
  LinkLoad ring_;
  LinkLoad all_reduce_;
  bool exchanges_;
  std::vector<int> node_of_;
  std::array<CollectiveFit, kCollectives.size()> fits_;
  std::array<Warnings, kCollectives.size()> doubts_;
};

// One message between two GPUs on idle links. It looks up its fit, so keep it out of inner loops.
Seconds send_time(const Topology& topology, const Profile& profile, GpuId from, GpuId to,
                  Bytes size);

}  // namespace moesim
