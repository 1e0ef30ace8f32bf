// What a gateway's log says about the prefix cache that served it.
#pragma once

#include "core/error.hpp"
#include "workloads/traces/records.hpp"

namespace moesim::detail {

class LoggedCache {
 public:
  struct Prompt {
    int tokens = 0;
    int cached = 0;
  };

  // The names that a column of cached tokens may have, the likeliest first.
  static std::span<const std::string_view> usual_names();

  // A bad cell is an error if the user `chose` the column, and otherwise a warning.
  LoggedCache(const Records& records, Column cached, Column input, bool chosen);

  // Of the current record, whose column of input holds `input_tokens`.
  Prompt read(Records& record, int input_tokens);

  std::vector<Column> columns() const;
  // `replayed`: the hits go to the simulator.
  void warn(bool replayed, Warnings& warnings) const;

 private:
  int tokens_in(Records& record, Column column);

  Column cached_;
  std::string name_;
  bool chosen_;
  bool apart_ = false;             // the input leaves out what was read from the cache
  std::optional<Column> written_;  // and what was written to it
  std::int64_t bad_cells_ = 0;
  double all_tokens_ = 0;
  double cached_tokens_ = 0;
};

}  // namespace moesim::detail
