#include "sim/experts/residency.hpp"

#include <algorithm>
#include <numeric>

namespace moesim {

ResidentExperts::ResidentExperts(const Residency& settings, const Pool& pool, Bytes slice,
                                 GpuId first_gpu,
                                 std::span<const detail::ExpertLocations> locations,
                                 const ExpertLoad& load, Network& network)
    : source_(settings.source),
      pool_(pool),
      slice_(slice),
      first_gpu_(first_gpu),
      network_(&network),
      fetching_(load.size(), std::vector<bool>(pool.ep)) {
  for (std::size_t layer = 0; layer < load.size(); ++layer) {
    std::vector<int> hottest(load[layer].size());
    std::iota(hottest.begin(), hottest.end(), 0);
    std::stable_sort(hottest.begin(), hottest.end(),
                     [&](int a, int b) { return load[layer][a] > load[layer][b]; });
    std::vector<int> room(pool.ep, settings.experts / pool.ep);
    std::vector<Entry>& entries = experts_.emplace_back(hottest.size());
    std::int64_t age = 0;
    for (const int expert : hottest) {
      const int rank = locations[layer].all(expert).front();
      entries[expert] = {rank, room[rank]-- > 0, --age};
    }
  }
}

Seconds ResidentExperts::use(int layer, std::span<const int> rows) {
  ++clock_;
  std::vector<Entry>& entries = experts_[layer];
  std::vector<int> missing;
  for (int expert = 0; expert < std::ssize(rows); ++expert) {
    if (rows[expert] == 0) continue;
    entries[expert].used_at = clock_;
    if (!entries[expert].resident) missing.push_back(expert);
  }
  if (missing.empty()) return {};
  std::vector<int> by_rank(pool_.ep);
  for (const int expert : missing) {
    ++by_rank[entries[expert].rank];
    install(layer, expert);
  }
  std::vector<Transfer> transfers;
  for (int rank = 0; rank < pool_.ep; ++rank) {
    if (by_rank[rank] > 0) add_transfers(layer, rank, by_rank[rank], transfers);
  }
  return network_->wait_for(transfers);
}

void ResidentExperts::fetch(int layer, int expert) {
  const int rank = experts_[layer][expert].rank;
  if (fetching_[layer][rank]) return;
  fetching_[layer][rank] = true;
  std::vector<Transfer> transfers;
  add_transfers(layer, rank, 1, transfers);
  network_->send(std::move(transfers), [this, layer, expert, rank] {
    fetching_[layer][rank] = false;
    experts_[layer][expert].used_at = clock_;
    install(layer, expert);
  });
}

void ResidentExperts::install(int layer, int expert) {
  Entry& incoming = experts_[layer][expert];
  Entry* oldest = nullptr;
  for (Entry& entry : experts_[layer]) {
    if (!entry.resident || entry.rank != incoming.rank) continue;
    if (oldest == nullptr || entry.used_at < oldest->used_at) oldest = &entry;
  }
  if (oldest != nullptr) oldest->resident = false;
  incoming.resident = true;
  ++loads_;
}

void ResidentExperts::add_transfers(int layer, int rank, int experts,
                                    std::vector<Transfer>& transfers) const {
  const Topology& topology = network_->topology();
  const int stage = layer * pool_.pp / static_cast<int>(experts_.size());
  for (int slice = 0; slice < pool_.slices(); ++slice) {
    const GpuId gpu = first_gpu_ + stage * pool_.stage_gpus() + rank * pool_.slices() + slice;
    transfers.push_back(
        {source_ == Storage::kSsd ? topology.path_from_ssd(gpu) : topology.path_from_host(gpu),
         slice_ * experts});
  }
}

}  // namespace moesim
