// How clients behave when a reply is slow, refused or no longer wanted.
#pragma once

#include <optional>

#include "workloads/length.hpp"

namespace moesim {

struct Clients {
  std::optional<double> timeout_s;
  std::optional<double> first_token_timeout_s;
  int retries = 0;
  double backoff_s = 0.5;  // the first wait of OpenAI's Python client
  double cancel_share = 0;
  Length cancel_after_s = {Length::Kind::kExponential, {5, 0}};  // assumed
};

void describe(Fields& fields, Clients& clients);

}  // namespace moesim
