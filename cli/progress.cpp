#include "cli/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <string>

namespace moesim {
namespace {

std::atomic<bool> interrupt_seen = false;

extern "C" void note_interrupt(int signal) {
  interrupt_seen = true;
  std::signal(signal, SIG_DFL);
}

}  // namespace

ProgressBar::ProgressBar(std::string_view label)
    : label_(label),
      wanted_(isatty(STDERR_FILENO) != 0),
      next_(std::chrono::steady_clock::now() + std::chrono::seconds{1}) {}

void ProgressBar::show(double share) {
  constexpr int kWidth = 40;
  if (!wanted_ || std::chrono::steady_clock::now() < next_) return;
  next_ = std::chrono::steady_clock::now() + std::chrono::milliseconds{200};
  shown_ = true;
  const std::string done(std::clamp(static_cast<int>(share * kWidth), 0, kWidth), '#');
  std::fprintf(stderr, "\r%s [%-*s] %3.0f%%", std::string(label_).c_str(), kWidth, done.c_str(),
               100 * share);
}

void ProgressBar::clear() {
  if (shown_) std::fputs("\r\033[K", stderr);
  shown_ = false;
}

void catch_interrupts() {
  std::signal(SIGINT, note_interrupt);
  std::signal(SIGTERM, note_interrupt);
}

bool interrupted() { return interrupt_seen; }

}  // namespace moesim
