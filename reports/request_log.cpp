#include "reports/request_log.hpp"

#include <fmt/core.h>

#include "core/csv.hpp"

namespace moesim {

namespace {

std::string_view unserved_status(Ending ending) {
  if (ending == Ending::kCancelled) return "cancelled";
  if (ending == Ending::kTimedOut) return "timed_out";
  return ending == Ending::kQueueFull ? "queue_full" : "rejected";
}

}  // namespace

RequestLog::RequestLog(const Path& file, const Workload& workload) : file_(file) {
  for (const std::string& name : workload.class_names()) classes_.push_back(csv_field(name));
  file_.write(
      "id,class,priority,arrival_s,input_tokens,output_tokens,status,replica,cached_tokens,"
      "preemptions,retries,queue_ms,ttft_ms,tpot_ms,e2e_ms\n");
}

void RequestLog::add(const Sequence& sequence, Ending ending, Duration now) {
  const Request& request = sequence.request;
  std::string row =
      fmt::format("{},{},{},{:.6f},{},{},", request.id, classes_[request.request_class],
                  name_of(kPriorities, request.priority), in_seconds(request.arrival),
                  request.input_tokens, request.output_tokens);
  if (ending != Ending::kCompleted) {
    row += fmt::format("{},,,{},{},,,,\n", unserved_status(ending), sequence.preemptions,
                       sequence.retries);
    return file_.write(row);
  }
  const Duration first_token = sequence.first_token_at.value_or(now);
  const std::string tpot =
      request.output_tokens > 1
          ? fmt::format("{:.4f}", in_ms(now - first_token) / (request.output_tokens - 1))
          : "";
  row += fmt::format("completed,{},{},{},{},{:.4f},{:.4f},{},{:.4f}\n", sequence.seat.replica,
                     sequence.cached_tokens, sequence.preemptions, sequence.retries,
                     in_ms(sequence.started_at.value_or(now) - request.arrival),
                     in_ms(first_token - request.arrival), tpot, in_ms(now - request.arrival));
  file_.write(row);
}

}  // namespace moesim
