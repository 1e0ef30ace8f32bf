#include "core/fields.hpp"

#include <algorithm>
#include <cmath>

namespace moesim {

void Fields::check(bool holds, std::string_view name, std::string_view problem) const {
  if (reading() && !holds) place().child(name).fail(problem);
}

void Fields::integer(Key key, int& value, Range range) {
  std::int64_t wide = value;
  integer(key, wide, {range.min, std::min(range.max, 2e9)});
  value = static_cast<int>(wide);
}

void Fields::integers(Key key, std::vector<int>& values, Range range) {
  std::vector<double> wide(values.begin(), values.end());
  numbers(key, wide, {range.min, std::min(range.max, 2e9)});
  check(std::all_of(wide.begin(), wide.end(), [](double x) { return x == std::floor(x); }),
        key.name, "must hold whole numbers");
  values.assign(wide.begin(), wide.end());
}

void Fields::number(Key key, std::optional<double>& value, Range range) {
  if (present(key.name, value.has_value())) number(key, filled(value), range);
}

}  // namespace moesim
