#pragma once

#include "workloads/traces/dates.hpp"
#include "workloads/traces/logged_cache.hpp"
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
  std::vector<BlockRun> block_runs = {};   // the names of `block_hashes` in brief
  int common_blocks = 0;                   // at the start, which any such session would share
  int cached_tokens = 0;                   // as the log has it, where no blocks are named
  // Of a turn with a delay: other conversations whose latest turns it waits for, what its input
  // counts, and all that it waits for in its session, where 0 is the opening (Trace fills them in).
  std::vector<std::uint64_t> awaited_conversations = {};
  TurnPrompts prompt = TurnPrompts::kWhole;
  std::vector<int> awaited_steps = {};

  // From `block_runs`, here and in the later turns.
  void list_block_hashes();
  bool failed() const { return input_tokens == 0 || output_tokens == 0; }
};

// The rows of a trace in file order, its columns recognised from the header.
class RowReader {
 public:
  RowReader(const Workload& workload, DateOrder order);

  std::optional<TraceRow> next();
  // The same, but blocks are named only in `block_runs`.
  std::optional<TraceRow> next_in_runs();

  bool has_times() const { return time_.has_value(); }
  bool has_conversations() const { return conversation_.has_value(); }
  const DateParser& dates() const { return dates_; }
  // What a stamp counts, given the least and the greatest. Throws InputError if that is unclear.
  Seconds stamp_unit(long double earliest, long double latest) const;

  // At the row that next() last gave.
  Records& records() { return *records_; }
  std::vector<Column> unread_columns() const;
  // About trace_format and the logged hits, once the rows have been read.
  Warnings warnings() const;

 private:
  void locate_time();
  void locate_turns();
  std::optional<Column> locate(std::string_view setting, const std::string& chosen,
                               std::span<const std::string_view> usual, bool needed) const;
  long double read_stamp(Column column);
  std::optional<std::uint64_t> read_name(std::optional<Column> column);
  int read_class(Column column);
  void read_hashes(Column column, TraceRow& row);
  void read_prefixes(Column column, TraceRow& row);
  std::optional<Seconds> read_delay(Column column);
  void read_wait(TraceRow& row);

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
  std::optional<Column> common_blocks_;
  std::optional<Column> waits_for_;
  std::optional<Column> context_mode_;
  std::optional<detail::LoggedCache> cache_;
  TurnPrompts turn_prompts_ = TurnPrompts::kWhole;
  bool any_delay_ = false;
};

}  // namespace moesim
