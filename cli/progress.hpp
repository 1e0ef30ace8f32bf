#pragma once

#include <chrono>
#include <string_view>

namespace moesim {

// A bar on standard error, if that is a terminal and the work takes over a second.
class ProgressBar {
 public:
  explicit ProgressBar(std::string_view label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void show(double share);
  void clear();

 private:
  std::string_view label_;
  bool wanted_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_;
};

// From this call on, the first Ctrl-C or SIGTERM only sets a flag. A second ends the program.
void catch_interrupts();
bool interrupted();

}  // namespace moesim
