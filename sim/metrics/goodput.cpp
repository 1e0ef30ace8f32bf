#include "sim/metrics/goodput.hpp"

#include <algorithm>

namespace moesim::detail {

RequestLimits request_limits(const Slo& slo, std::string_view class_name) {
  const auto loosest = [&](std::string_view latency) -> double {
    for (const std::string_view owner : {class_name, std::string_view()}) {
      double most = -1;
      for (const auto& [key, limit] : slo.limits) {
        if (limited_class(key) == owner && limited_figure(key).starts_with(latency))
          most = std::max(most, limit);
      }
      if (most >= 0) return most;
    }
    return INFINITY;
  };
  return {loosest("ttft"), loosest("tpot"), loosest("e2e")};
}

std::optional<Goodput> GoodputSums::over(double seconds) const {
  if (judged == 0 || seconds <= 0) return {};
  return Goodput{good / judged, good / seconds, good_tokens / seconds};
}

}  // namespace moesim::detail
