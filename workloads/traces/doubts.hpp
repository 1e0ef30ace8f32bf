// What a trace holds that its replay does not show. Each class sees every row, and then warns.
#pragma once

#include <set>

#include "core/error.hpp"
#include "core/units.hpp"
#include "workloads/traces/records.hpp"

namespace moesim::detail {

class UnreadColumns {
 public:
  UnreadColumns(const Records& records, const std::vector<Column>& unread);

  void add(Records& record);
  void warn(Warnings& warnings) const;

 private:
  enum class Kind { kModel, kMedia, kOther };
  struct Unread {
    Column column;
    std::string name;
    Kind kind = Kind::kOther;
    std::int64_t filled_rows = 0;  // of another kind, only the first is counted
    std::set<std::string, std::less<>> models = {};
  };

  std::vector<Unread> columns_;
};

// Times that a log has rounded, so that the requests of a second or a minute arrive together.
class CoarseTimes {
 public:
  void add(long double stamp);
  void warn(Seconds unit, double time_scale, Warnings& warnings) const;

 private:
  std::set<long double> stamps_;  // of the first rows, which are sample enough
  std::int64_t rows_ = 0;
};

}  // namespace moesim::detail
