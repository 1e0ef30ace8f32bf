#include "core/hosted_call.hpp"

#include <utility>

namespace moesim::detail {
namespace {

thread_local HostedCall* call_of_thread = nullptr;

}  // namespace

WorkingFor::WorkingFor(HostedCall* call) : before_(std::exchange(call_of_thread, call)) {}
WorkingFor::~WorkingFor() { call_of_thread = before_; }

HostedCall* hosted_call() { return call_of_thread; }

void throw_if_cancelled() {
  if (call_of_thread && call_of_thread->cancel) throw Cancelled{};
}

Path this_program() { return call_of_thread ? call_of_thread->program : "/proc/self/exe"; }

}  // namespace moesim::detail
