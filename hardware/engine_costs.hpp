#pragma once

#include <string>

#include "core/catalog.hpp"

namespace moesim {

// What a serving engine adds to its large kernels. `moesim fit` learns these from serving runs; the
// values here are the assumptions that such a fit starts from.
struct EngineCosts {
  std::string origin = "assumed";

  double step_us = 300;
  double request_us = 3;
  double host_step_us = 1500;
  double host_request_us = 15;
  double small_kernel_us = 3;
  double eager_kernel_us = 25;
  double activation_passes = 20;
  double frontend_ms = 10;
  double frontend_token_us = 2;

  double gemm_scale = 1;
  double expert_scale = 1;
  double attention_scale = 1;
  double collective_scale = 1;

  double random_token_skew = 1;
  double tpot_error = 0.2;
};

void describe(Fields& fields, EngineCosts& costs);

Catalog engine_costs_catalog();

}  // namespace moesim
