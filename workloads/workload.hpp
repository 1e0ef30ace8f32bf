#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/fields.hpp"
#include "core/random.hpp"
#include "workloads/request.hpp"

namespace moesim {

// The scenario's "workload".
struct Workload {
  Path trace;
  std::optional<double> rate_per_s;
  std::optional<int> concurrency;
  std::optional<std::int64_t> requests;
  std::optional<double> duration_s;

  // Never empty: one unnamed class or domain is "default".
  std::vector<std::string> class_names() const;
  std::vector<std::string> domain_names() const;
};

void describe(Fields& fields, Workload& workload);

// Requests one at a time, in memory that does not grow with their number.
class RequestSource {
 public:
  virtual ~RequestSource() = default;

  // The next request that waits for no other, in order of arrival. The first arrives at 0.
  virtual std::optional<Request> next() = 0;

  // What the end (or rejection) of `ended` sets off: a closed-loop client's next request, or a
  // conversation's next turn. It arrives at `now` or later.
  virtual std::optional<Request> after(const Request& ended, Duration now) = 0;

  // The share of the workload given out so far, for a progress bar.
  virtual double progress() const = 0;

  // Rows of a trace that record a failed request: no prompt or no reply. They are not given out.
  virtual std::int64_t failed_rows() const = 0;
  virtual Warnings warnings() const = 0;
};

std::unique_ptr<RequestSource> open_workload(const Workload& workload, Seed seed);

}  // namespace moesim
