#include "sim/experts/balance_layer.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

#include "core/random.hpp"

namespace moesim {
namespace {

// Work for each layer, in slots packed and in swaps weighed. It bounds the time of a search
// without reading a clock, so that the answer is the same on every machine.
constexpr int kRepackBudget = 100'000;
constexpr int kSwapBudget = 400'000;

// Summed over the GPUs, a high power stands in for their maximum, but also rewards relief of the
// second busiest.
double strain(double load) {
  for (int i = 0; i < 5; ++i) load *= load;
  return load;
}

enum class Aim { kStrain, kPeak };

class LayerBalancer {
 public:
  LayerBalancer(LayerLoads loads, int gpus, int slots_per_gpu)
      : loads_(std::move(loads)), gpus_(gpus), width_(slots_per_gpu), mean_(loads_[0].size()) {
    for (std::vector<double>& load : loads_) {
      const double total = std::accumulate(load.begin(), load.end(), 0.0);
      for (std::size_t e = 0; e < load.size() && total > 0; ++e) {
        load[e] *= gpus / total;
        mean_[e] += load[e];
      }
    }
    replicate();
    pack();
  }

  const std::vector<int>& slots() const { return slots_; }

  // The busiest GPU's load, summed over the recordings, and then the strain; or the strain alone.
  using Score = std::pair<double, double>;
  Score score(Aim aim) {
    const double total = weigh();
    double peaks = 0;
    for (int r = 0; r < recordings() && aim == Aim::kPeak; ++r) {
      double peak = 0;
      for (int gpu = 0; gpu < gpus_; ++gpu)
        peak = std::max(peak, gpu_loads_[gpu * recordings() + r]);
      peaks += peak;
    }
    return {peaks, total};
  }

  // Moves a copy from one expert to another and packs again, keeping each change that helps.
  // Mostly the taker is on a busy GPU; but splitting a light expert also helps, since it makes
  // small partners for the heavy ones.
  void search_copies(int budget, Aim aim) {
    const int slots = gpus_ * width_;
    if (slots == experts()) return;
    Rng rng = Seed{1}.stream("placement", static_cast<int>(aim));
    Score best = score(aim);
    std::vector<int> kept = slots_;
    std::vector<int> takers = busiest_experts();
    for (int spent = 0; spent < budget; spent += slots) {
      int giver = kept[rng.below(slots)];
      while (copies_[giver] == 1) giver = kept[rng.below(slots)];
      const int taker = rng.chance(0.7) ? takers[rng.below(takers.size())] : rng.below(experts());
      if (taker == giver || copies_[taker] == gpus_) continue;
      move_copy(giver, taker);
      pack();
      if (const Score tried = score(aim); tried < best) {
        best = tried;
        kept = slots_;
        takers = busiest_experts();
      } else {
        move_copy(taker, giver);
      }
    }
    slots_ = kept;
  }

  // Swaps experts between GPUs, the busiest first, until no swap helps.
  void search_swaps(int budget) {
    weigh();
    int spent = 0;
    for (bool improved = true; improved;) {
      improved = false;
      const std::vector<int> order = gpus_by_strain();
      for (int i = 0; i < gpus_; ++i) {
        for (int j = gpus_ - 1; j > i; --j) {
          if ((spent += width_ * width_ * recordings()) > budget) return;
          improved |= swap_best(order[i], order[j]);
        }
      }
    }
  }

 private:
  using Ranked = std::pair<double, int>;

  int experts() const { return static_cast<int>(mean_.size()); }
  int recordings() const { return static_cast<int>(loads_.size()); }
  double share(int recording, int expert) const {
    return loads_[recording][expert] / copies_[expert];
  }

  bool holds(int gpu, int expert) const {
    const auto first = slots_.begin() + gpu * width_;
    return std::find(first, first + width_, expert) != first + width_;
  }

  void move_copy(int giver, int taker) {
    --copies_[giver];
    ++copies_[taker];
  }

  // Each spare slot goes to the expert whose copies are the heaviest.
  void replicate() {
    copies_.assign(experts(), 1);
    std::vector<Ranked> all(experts());
    for (int e = 0; e < experts(); ++e) all[e] = {mean_[e], e};
    std::priority_queue<Ranked> heaviest({}, std::move(all));
    for (int spare = gpus_ * width_ - experts(); spare > 0; --spare) {
      const int e = heaviest.top().second;
      heaviest.pop();
      if (++copies_[e] < gpus_) heaviest.emplace(mean_[e] / copies_[e], e);
    }
  }

  // Heaviest copies first, each on the lightest GPU with room (Graham's rule).
  void pack() {
    std::vector<Ranked> order(experts());
    for (int e = 0; e < experts(); ++e) order[e] = {-mean_[e] / copies_[e], e};
    std::sort(order.begin(), order.end());
    slots_.assign(gpus_ * width_, -1);
    std::vector<int> filled(gpus_);
    std::priority_queue<Ranked, std::vector<Ranked>, std::greater<>> open;
    for (int gpu = 0; gpu < gpus_; ++gpu) open.emplace(0, gpu);
    std::vector<Ranked> taken;
    for (const auto& [minus_load, e] : order) {
      taken.clear();
      for (; std::ssize(taken) < copies_[e] && !open.empty(); open.pop())
        taken.push_back(open.top());
      for (const auto& [load, gpu] : taken) slots_[gpu * width_ + filled[gpu]++] = e;
      for (auto placed = std::ssize(taken); placed < copies_[e]; ++placed) make_room(e, filled);
      for (const auto& [load, gpu] : taken) {
        if (filled[gpu] < width_) open.emplace(load - minus_load, gpu);
      }
    }
  }

  // Every GPU with room holds `expert` already, so a full one hands over another expert for it.
  void make_room(int expert, std::vector<int>& filled) {
    const auto roomy =
        static_cast<int>(std::min_element(filled.begin(), filled.end()) - filled.begin());
    int full = 0;
    while (holds(full, expert)) ++full;
    int slot = (full + 1) * width_ - 1;
    while (holds(roomy, slots_[slot])) --slot;
    slots_[roomy * width_ + filled[roomy]++] = std::exchange(slots_[slot], expert);
  }

  double gpu_strain(int gpu) const {
    double total = 0;
    for (int r = 0; r < recordings(); ++r) total += strain(gpu_loads_[gpu * recordings() + r]);
    return total;
  }

  // Works out each GPU's load in each recording, and returns their strain.
  double weigh() {
    gpu_loads_.assign(gpus_ * recordings(), 0);
    double total = 0;
    for (int gpu = 0; gpu < gpus_; ++gpu) {
      for (int r = 0; r < recordings(); ++r) {
        for (int slot = gpu * width_; slot < (gpu + 1) * width_; ++slot) {
          gpu_loads_[gpu * recordings() + r] += share(r, slots_[slot]);
        }
      }
      total += gpu_strain(gpu);
    }
    return total;
  }

  std::vector<int> gpus_by_strain() const {
    std::vector<int> order(gpus_);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return gpu_strain(a) > gpu_strain(b); });
    return order;
  }

  std::vector<int> busiest_experts() const {
    const auto first = slots_.begin() + gpus_by_strain().front() * width_;
    return {first, first + width_};
  }

  // The strain of two GPUs if they swapped these slots.
  double strain_after(int a, int b, int slot_a, int slot_b) const {
    double total = 0;
    for (int r = 0; r < recordings(); ++r) {
      const double moved = share(r, slots_[slot_a]) - share(r, slots_[slot_b]);
      total += strain(gpu_loads_[a * recordings() + r] - moved) +
               strain(gpu_loads_[b * recordings() + r] + moved);
    }
    return total;
  }

  bool swap_best(int a, int b) {
    double best = (gpu_strain(a) + gpu_strain(b)) * (1 - 1e-9);
    std::pair<int, int> chosen{-1, -1};
    for (int i = a * width_; i < (a + 1) * width_; ++i) {
      for (int j = b * width_; j < (b + 1) * width_; ++j) {
        const double tried = strain_after(a, b, i, j);
        if (tried >= best || holds(b, slots_[i]) || holds(a, slots_[j])) continue;
        best = tried;
        chosen = {i, j};
      }
    }
    if (chosen.first < 0) return false;
    for (int r = 0; r < recordings(); ++r) {
      const double moved = share(r, slots_[chosen.first]) - share(r, slots_[chosen.second]);
      gpu_loads_[a * recordings() + r] -= moved;
      gpu_loads_[b * recordings() + r] += moved;
    }
    std::swap(slots_[chosen.first], slots_[chosen.second]);
    return true;
  }

  LayerLoads loads_;  // scaled so that the mean GPU has 1
  int gpus_;
  int width_;
  std::vector<double> mean_;
  std::vector<int> copies_;
  std::vector<int> slots_;
  std::vector<double> gpu_loads_;  // gpus x recordings
};

}  // namespace

std::vector<int> balance_layer(const LayerLoads& loads, int gpus, int slots_per_gpu, Effort effort,
                               int parts) {
  LayerBalancer balancer(loads, gpus, slots_per_gpu);
  if (effort == Effort::kThorough) {
    // Strain is the smoother guide, but now and then leads to a higher peak.
    LayerBalancer eased = balancer;
    eased.search_copies(kRepackBudget / parts, Aim::kStrain);
    if (eased.score(Aim::kPeak) < balancer.score(Aim::kPeak)) balancer = eased;
    balancer.search_copies(kRepackBudget / parts, Aim::kPeak);
    balancer.search_swaps(kSwapBudget / parts);
  }
  return balancer.slots();
}

}  // namespace moesim
