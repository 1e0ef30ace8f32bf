#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/csv.hpp"

namespace moesim {

// A table or a JSON Lines file, one record at a time.
class Records {
 public:
  virtual ~Records() = default;

  // A table's header, or the keys of the first JSON records, nested ones as "outer.inner", to three
  // levels.
  virtual const std::vector<std::string>& names() const = 0;
  virtual std::optional<Column> find(std::string_view name) const = 0;

  virtual bool next() = 0;
  // Empty if the record has no value there. A JSON list of numbers reads "[1,2]".
  virtual std::string_view text(Column column) = 0;
  virtual double number(Column column) = 0;
  virtual int count(Column column, int most) = 0;
  [[noreturn]] virtual void fail(Column column, std::string_view problem) const = 0;
};

// Of a file, or of the files in a folder.
std::unique_ptr<Records> open_records(const Path& file,
                                      const std::vector<std::string_view>& likely_names);

}  // namespace moesim
