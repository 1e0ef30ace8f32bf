#pragma once

#include "workloads/traces/dates.hpp"
#include "workloads/traces/records.hpp"
#include "workloads/workload.hpp"

namespace moesim {

struct TraceRow {
  long double stamp = 0;  // as the file counts; a double would round today's date to 240 ns
  Seconds time{};         // since the first request; Trace fills it in
  int input_tokens = 0;
  int output_tokens = 0;
  std::optional<int> request_class;
  std::optional<std::uint64_t> conversation;  // or, with a parent, the row's own name
  std::optional<std::uint64_t> parent;
  int turn = 0;
  int block_tokens = 0;
  std::vector<std::uint64_t> block_hashes;
  bool scored = true;
  std::optional<Seconds> delay =
      {};  // in place of a time: it follows the end of its conversation's turn before
  std::vector<TraceRow> later_turns = {};  // those that follow it so; Trace fills them in

  bool failed() const { return input_tokens == 0 || output_tokens == 0; }
};

// The rows of a trace in file order, its columns recognised from the header.
class RowReader {
 public:
  RowReader(const Workload& workload, DateOrder order);

  std::optional<TraceRow> next();

  bool has_times() const { return time_.has_value(); }
  const DateParser& dates() const { return dates_; }
  // What a stamp counts, given the least and the greatest. Throws InputError if that is unclear.
  Seconds stamp_unit(long double earliest, long double latest) const;

  // At the row that next() last gave.
  Records& records() { return *records_; }
  std::vector<Column> unread_columns() const;
  // Of trace_format, once a row has been read.
  Warnings unused_settings() const;

 private:
  void locate_time();
  std::optional<Column> locate(std::string_view setting, const std::string& chosen,
                               std::span<const std::string_view> usual, bool needed) const;
  long double read_stamp(Column column);
  std::optional<std::uint64_t> read_name(std::optional<Column> column);
  int read_class(Column column);
  void read_hashes(Column column, TraceRow& row);
  void read_prefixes(Column column, TraceRow& row);

  Path file_;
  TraceFormat format_;
  std::vector<std::string> class_names_;
  std::unique_ptr<Records> records_;
  DateParser dates_;
  std::optional<bool> dated_;
  Column input_;
  Column output_;
  std::optional<Column> time_;
  std::optional<Column> class_;
  std::optional<Column> conversation_;
  std::optional<Column> parent_;
  std::optional<Column> turn_;
  std::optional<Column> hashes_;
  std::optional<Column> date_;  // if the times are only times of day
  bool block_tokens_given_ = false;
  std::optional<Column> prefixes_;
  std::optional<Column> scored_;
  std::optional<Column> delay_;
  std::optional<Column> block_size_;
};

}  // namespace moesim
