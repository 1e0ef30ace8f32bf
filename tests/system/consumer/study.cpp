// A program with a load balancer of its own.
//   study SCENARIO            prints the scenario's result
//   study SCENARIO --own      the same, with that balancer
#include <cstdio>

#include "sim/intervals.hpp"
#include "sim/simulate.hpp"

// The power of two choices: of two ranks at random, the one with fewer requests.
class PowerOfTwo final : public moesim::BalancingPolicy {
 public:
  std::size_t choose(const moesim::RankChoice& choice) override {
    const std::size_t a = choice.rng.below(choice.ranks.size());
    const std::size_t b = choice.rng.below(choice.ranks.size());
    return choice.ranks[a]->requests() <= choice.ranks[b]->requests() ? a : b;
  }
};

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  moesim::Policies policies;
  if (argc > 2) policies.balancing = [] { return std::make_unique<PowerOfTwo>(); };
  moesim::Result result = moesim::simulate(moesim::load_scenario(argv[1]), policies);
  if (!policies.balancing) moesim::add_intervals(result);  // its runs take the scenario's policies
  std::fputs(moesim::to_json_text(result).c_str(), stdout);
}
