#include "core/random.hpp"

#include <boost/random/exponential_distribution.hpp>
#include <boost/random/normal_distribution.hpp>

namespace moesim {

double Rng::normal() { return boost::random::normal_distribution<double>{}(*this); }

double Rng::exponential() { return boost::random::exponential_distribution<double>{}(*this); }

}  // namespace moesim
