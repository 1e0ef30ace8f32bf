#include "cli/terminal.hpp"

#include <fmt/core.h>

#include "cli/signals.hpp"

namespace moesim {

void Terminal::answer(const Form& json, const Form& text) {
  if (bar_) bar_->clear();
  fmt::print("{}", wants_json_ ? json() : text());
}

void Terminal::warn(const Warnings& warnings) {
  for (const std::string& warning : warnings) tell("warning: " + warning);
}

void Terminal::tell(const std::string& news) {
  if (bar_) bar_->clear();
  fmt::print(stderr, "{}\n", news);
}

Progress Terminal::stage(const char* label) {
  return [bar = &bar_.emplace(label)](double share) { bar->show(share); };
}

std::function<bool()> Terminal::catch_interrupts() {
  moesim::catch_interrupts();
  return interrupted;
}

}  // namespace moesim
