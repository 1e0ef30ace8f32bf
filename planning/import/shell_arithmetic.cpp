#include <cctype>
#include <cmath>
#include <optional>

#include "core/lines.hpp"
#include "planning/import/shell_script.hpp"

namespace moesim::detail {
namespace {

// What is not a number is NaN.
class Arithmetic {
 public:
  Arithmetic(std::string_view text, const std::map<std::string, std::string>& variables)
      : text_(text), variables_(variables) {}

  double whole() {
    const double value = sum(0);
    return trimmed(text_).empty() ? value : NAN;
  }

 private:
  bool take(char sign) {
    text_ = trimmed(text_);
    if (!text_.starts_with(sign)) return false;
    text_.remove_prefix(1);
    return true;
  }

  double sum(int depth) {
    for (double value = product(depth);;) {
      if (take('+'))
        value += product(depth);
      else if (take('-'))
        value -= product(depth);
      else
        return value;
    }
  }

  double product(int depth) {
    for (double value = operand(depth);;) {
      if (take('*'))
        value *= operand(depth);
      else if (take('/'))
        value = std::trunc(value / operand(depth));
      else
        return value;
    }
  }

  double operand(int depth) {
    constexpr int kDeepest = 32;
    if (depth < kDeepest && take('(')) {
      const double value = sum(depth + 1);
      return take(')') ? value : NAN;
    }
    std::string name;
    for (; !text_.empty() &&
           (std::isalnum(static_cast<unsigned char>(text_[0])) != 0 || text_[0] == '_');
         text_.remove_prefix(1))
      name += text_[0];
    const auto known = variables_.find(name);
    return parse_number(known == variables_.end() ? name : known->second).value_or(NAN);
  }

  std::string_view text_;
  const std::map<std::string, std::string>& variables_;
};

}  // namespace

std::string shell_arithmetic(std::string_view text,
                             const std::map<std::string, std::string>& variables) {
  constexpr double kLargest = 1e15;
  const double value = Arithmetic(text, variables).whole();
  return std::abs(value) < kLargest ? std::to_string(std::llround(value)) : "";
}

}  // namespace moesim::detail
