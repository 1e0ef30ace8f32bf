#include "sim/metrics/link_report.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace moesim::detail {
namespace {

constexpr int kLinksOfEachKind = 3;
constexpr std::size_t kUsersOfLink = 4;

constexpr std::array<Choice<Cargo>, 5> kCargoes{{
    {"weights", "", Cargo::kWeights},
    {"kv_hand_off", "", Cargo::kKvHandOff},
    {"kv_loads", "", Cargo::kKvLoad},
    {"kv_writes", "", Cargo::kKvWrite},
    {"collectives", "", Cargo::kCollective},
}};

// Of what a GPU sends to other nodes. A ring stays on its rail, and an all-to-all reaches every
// peer.
double share_over_spine(const Topology& topology, const Replica& replica, GpuId gpu) {
  const Pool& pool = replica.pool();
  const GpuId first = gpu - (gpu - replica.first_gpu()) % pool.stage_gpus();
  const int stride = pool.exchanges_tokens() ? 1 : topology.host_gpus(gpu);
  int remote = 0;
  int far = 0;
  for (GpuId peer = first + (gpu - first) % stride; peer < first + pool.stage_gpus();
       peer += stride) {
    remote += crosses_network(topology.tier(gpu, peer)) ? 1 : 0;
    far += topology.tier(gpu, peer) == Tier::kSpine ? 1 : 0;
  }
  return 1.0 * far / std::max(1, remote);
}

// A GPU receives as much as it sends.
void add_collectives(const Topology& topology, const Replica& replica,
                     std::vector<std::vector<LinkUse>>& uses) {
  const LinkBytes& sent = replica.use().sent;
  const auto add = [&](LinkId link, Bytes size) {
    if (size == Bytes{}) return;
    for (const LinkId way : {link, opposite(link)})
      add_use(uses[way], {Cargo::kCollective, replica.index(), size});
  };
  for (GpuId gpu = replica.first_gpu(); gpu < replica.first_gpu() + replica.pool().replica_gpus();
       ++gpu) {
    for (const LinkId link : topology.descent(Tier::kNvlink, gpu)) add(link, sent.nvlink);
    for (const LinkId link : topology.descent(Tier::kPcie, gpu)) add(link, sent.pcie);
    for (const LinkId link : topology.descent(Tier::kLeaf, gpu)) add(link, sent.network);
    if (sent.network == Bytes{} || topology.descent(Tier::kSpine, gpu).empty()) continue;
    add(topology.descent(Tier::kSpine, gpu).front(),
        sent.network * share_over_spine(topology, replica, gpu));
  }
}

std::vector<LinkUser> chief_users(std::vector<LinkUse> uses, Bytes total) {
  std::ranges::stable_sort(uses, std::greater{}, [](const LinkUse& use) { return use.size.value; });
  uses.resize(std::min(uses.size(), kUsersOfLink));
  std::vector<LinkUser> users;
  users.reserve(uses.size());
  for (const LinkUse& use : uses) {
    users.push_back({std::string(name_of(kCargoes, use.cargo)),
                     use.replica >= 0 ? std::optional(use.replica) : std::nullopt,
                     use.size / total});
  }
  return users;
}

}  // namespace

std::vector<LinkResult> busiest_links(const Network& network, const Fleet& fleet,
                                      Seconds duration) {
  if (duration <= Seconds{}) return {};
  const Topology& topology = network.topology();
  std::vector<LinkId> order(topology.links().size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::vector<LinkUse>> uses(order.size());
  for (const LinkId link : order) uses[link] = network.uses(link);
  for (const Replica& replica : fleet.replicas()) add_collectives(topology, replica, uses);
  std::vector<Bytes> carried(order.size());
  for (const LinkId link : order) {
    for (const LinkUse& use : uses[link]) carried[link] += use.size;
  }
  const auto utilisation = [&](LinkId link) {
    return carried[link] / topology.links()[link].bandwidth / duration;
  };
  std::erase_if(order, [&](LinkId link) { return carried[link] <= Bytes{}; });
  std::ranges::stable_sort(order, std::greater{}, utilisation);

  std::vector<LinkResult> busiest;
  std::map<LinkKind, int> shown;
  for (const LinkId link : order) {
    if (++shown[topology.links()[link].kind] > kLinksOfEachKind) continue;
    busiest.push_back({topology.link_name(link), in_gb(carried[link]) / in_seconds(duration),
                       utilisation(link), chief_users(uses[link], carried[link])});
  }
  return busiest;
}

}  // namespace moesim::detail
