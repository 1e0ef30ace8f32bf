// The caller of a command that was typed: the answer goes to standard output, and all else to
// standard error.
#pragma once

#include <optional>

#include "cli/caller.hpp"
#include "cli/progress.hpp"

namespace moesim {

class Terminal final : public Caller {
 public:
  explicit Terminal(bool wants_json) : wants_json_(wants_json) {}

  void answer(const Form& json, const Form& text) override;
  void warn(const Warnings& warnings) override;
  void tell(const std::string& news) override;
  Progress stage(const char* label) override;
  std::function<bool()> catch_interrupts() override;

 private:
  bool wants_json_;
  std::optional<ProgressBar> bar_;
};

}  // namespace moesim
