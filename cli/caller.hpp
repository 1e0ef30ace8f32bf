// Whoever runs a command: a terminal, or the Python package. Those that Python runs speak only
// through this.
#pragma once

#include <functional>
#include <string>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace moesim {

struct Policies;
struct Scenario;

class Caller {
 public:
  // Only the forms that are wanted are made.
  using Form = std::function<std::string()>;

  virtual ~Caller() = default;

  virtual void answer(const Form& json, const Form& text) = 0;
  virtual void warn(const Warnings& warnings) = 0;
  virtual void tell(const std::string& news) = 0;
  // Begins a stage of the work, and ends the one before. The label is a literal.
  virtual Progress stage(const char* label) = 0;
  // From this call on, Ctrl-C only makes the returned function true, so that the command can save
  // what it has.
  virtual std::function<bool()> catch_interrupts() = 0;
  // Sets those that take the place of the scenario's.
  virtual void set_policies(const Scenario& /*scenario*/, Policies& /*policies*/) {}
};

}  // namespace moesim
