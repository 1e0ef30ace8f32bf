// Service-level objectives: the limits on latency, throughput and cost that a run is judged by.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/fields.hpp"

namespace moesim {

// The scenario's "slo": limits by key, such as "ttft_p95_ms". The key of a limit on one class of
// requests starts with its name: "chat.ttft_p95_ms".
struct Slo {
  std::map<std::string, double, std::less<>> limits;
};

struct SloKey {
  std::string name;
  std::string help;
  bool floor = false;  // a least value; the others are greatest values
};

const std::vector<SloKey>& slo_keys();

void describe(Fields& fields, Slo& slo);

namespace detail {

// The two parts of a key. The class is empty for a limit on all requests.
inline std::string_view limited_figure(std::string_view key) {
  return key.substr(key.rfind('.') + 1);
}
inline std::string_view limited_class(std::string_view key) {
  return key.substr(0, key.find('.') == key.npos ? 0 : key.rfind('.'));
}

}  // namespace detail

}  // namespace moesim
