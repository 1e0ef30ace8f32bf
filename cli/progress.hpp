#pragma once

#include <chrono>
#include <string_view>

namespace moesim {

// Progress on standard error. A terminal gets a bar after a second. A pipe or a file gets a line
// after five, and then further lines ever more rarely, down to one a minute.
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
  bool terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point start_;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace moesim
