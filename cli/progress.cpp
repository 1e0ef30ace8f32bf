#include "cli/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

namespace moesim {

ProgressBar::ProgressBar(std::string_view label)
    : label_(label),
      terminal_(isatty(STDERR_FILENO) != 0),
      start_(std::chrono::steady_clock::now()),
      next_(start_ + std::chrono::seconds{terminal_ ? 1 : 5}) {}

void ProgressBar::show(double share) {
  constexpr int kWidth = 40;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) return;
  const std::string label(label_);
  if (!terminal_) {
    const auto elapsed = std::chrono::floor<std::chrono::seconds>(now - start_);
    next_ = now + std::min(elapsed, std::chrono::seconds{60});
    std::fprintf(stderr, "%s: %.0f%% after %d s\n", label.c_str(), 100 * share,
                 static_cast<int>(elapsed.count()));
    return;
  }
  next_ = now + std::chrono::milliseconds{200};
  shown_ = true;
  const std::string done(std::clamp(static_cast<int>(share * kWidth), 0, kWidth), '#');
  std::fprintf(stderr, "\r%s [%-*s] %3.0f%%", label.c_str(), kWidth, done.c_str(), 100 * share);
}

void ProgressBar::clear() {
  if (shown_) std::fputs("\r\033[K", stderr);
  shown_ = false;
}

}  // namespace moesim
