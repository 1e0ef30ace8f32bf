#include "workloads/traces/row_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "core/lines.hpp"
#include "workloads/arrivals.hpp"
#include "workloads/block_names.hpp"
#include "workloads/traces/column_names.hpp"
#include "workloads/traces/selections.hpp"

namespace moesim {
namespace {

// The names that Azure, BurstGPT, Mooncake, Bailian, Vidur and OpenAI-style logs use.
constexpr std::string_view kInputNames[] = {
    "input_tokens",       "ContextTokens", "Request tokens",      "input_length",
    "num_prefill_tokens", "prompt_tokens", "usage.prompt_tokens", "prompt_len",
    "input_len",          "input_toks",    "usage.input_tokens"};
constexpr std::string_view kOutputNames[] = {
    "output_tokens",     "GeneratedTokens",    "Response tokens",         "output_length",
    "num_decode_tokens", "completion_tokens",  "usage.completion_tokens", "output_len",
    "output_toks",       "usage.output_tokens"};
constexpr std::string_view kConversationNames[] = {"session_id", "conversation_id", "chat_id"};

std::vector<std::string_view> likely_names(const TraceColumns& columns) {
  std::vector<std::string_view> names(std::begin(kInputNames), std::end(kInputNames));
  names.insert(names.end(), std::begin(kOutputNames), std::end(kOutputNames));
  for (const std::string* chosen : {&columns.time, &columns.input_tokens, &columns.output_tokens}) {
    if (!chosen->empty()) names.emplace_back(*chosen);
  }
  return names;
}

std::optional<std::uint64_t> hashed_name(std::string_view name) {
  if (name.ends_with(".0")) name.remove_suffix(2);
  if (name.empty() || name == "-1") return {};
  return Seed(0).stream(name)();
}

}  // namespace

void TraceRow::list_block_hashes() {
  block_hashes.clear();
  for (const BlockRun& run : block_runs) {
    for (int i = 0; i < run.blocks; ++i) block_hashes.push_back(run.first + i);
  }
  for (TraceRow& later : later_turns) later.list_block_hashes();
}

RowReader::RowReader(const Workload& workload, DateOrder order)
    : file_(workload.trace),
      format_(workload.trace_format),
      class_names_(workload.class_names()),
      records_(open_records(file_, likely_names(format_.columns))),
      dates_(order) {
  if (!format_.model.empty())
    records_ = detail::only_model(std::move(records_), format_.model, file_);
  const TraceColumns& chosen = format_.columns;
  input_ = locate("input_tokens", chosen.input_tokens, kInputNames, true).value_or(input_);
  output_ = locate("output_tokens", chosen.output_tokens, kOutputNames, true).value_or(output_);
  locate_time();
  class_ = locate("class", chosen.request_class, {}, false);
  conversation_ = locate("conversation", chosen.conversation, kConversationNames, false);
  if (chosen.conversation.empty()) parent_ = records_->find("parent_chat_id");
  if (parent_) turn_ = records_->find("turn");
  hashes_ = records_->find("hash_ids");
  if (!hashes_) prefixes_ = records_->find("prefixes");
  scored_ = locate("scored", chosen.scored, {}, false);
  if (const auto cached =
          locate("cached_tokens", chosen.cached_tokens, detail::LoggedCache::usual_names(), false))
    cache_.emplace(*records_, *cached, input_, !chosen.cached_tokens.empty());
  if (conversation_) locate_turns();
  if (hashes_ && !format_.block_tokens) block_size_ = records_->find("block_size");
  block_tokens_given_ = format_.block_tokens.has_value();
  if (!format_.block_tokens) format_.block_tokens = records_->find("chat_id") ? 16 : 512;
}

std::optional<Column> RowReader::locate(std::string_view setting, const std::string& chosen,
                                        std::span<const std::string_view> usual,
                                        bool needed) const {
  const std::string_view only[] = {chosen};
  for (const std::string_view name : chosen.empty() ? usual : only) {
    if (const auto column = records_->find(name)) return column;
  }
  if (chosen.empty() && !needed) return {};
  std::string names = csv_row(records_->names());
  names.pop_back();
  throw InputError(file_.string(),
                   fmt::format("has no column {}; set workload.trace_format.columns.{} to one of: "
                               "{:.400}",
                               chosen.empty() ? fmt::format("for {}", setting) : '"' + chosen + '"',
                               setting, names));
}

// A column of dates holds either whole times, or the days that go with a column of clock times.
void RowReader::locate_time() {
  const std::vector<std::string>& usual = detail::arrival_column_names();
  time_ = locate("time", format_.columns.time,
                 std::vector<std::string_view>(usual.begin(), usual.end()), false);
  const std::optional<Column> date = detail::find_date_column(*records_);
  if (!date) return;
  const std::unique_ptr<Records> ahead = open_records(file_, likely_names(format_.columns));
  if (!ahead->next()) return;
  if (!time_ && DateParser(dates_).parse(ahead->text(*date))) time_ = date;
  if (time_ && detail::is_clock_time(ahead->text(*time_))) date_ = date;
}

// aiperf sends the history before each later turn of a Mooncake-style session, by default.
void RowReader::locate_turns() {
  delay_ = records_->find("delay");
  if (!delay_) return;
  waits_for_ = records_->find("waits_for");
  if (waits_for_) common_blocks_ = records_->find("common_blocks");
  turn_prompts_ = format_.turn_prompts;
  if (turn_prompts_ != TurnPrompts::kUnknown) return;
  const bool of_aiperf = folded(records_->names()[input_.index]) == "inputlength" && !cache_;
  if (of_aiperf) context_mode_ = records_->find("context_mode");
  if (!of_aiperf) turn_prompts_ = TurnPrompts::kWhole;
}

std::optional<TraceRow> RowReader::next() {
  std::optional<TraceRow> row = next_in_runs();
  if (row) row->list_block_hashes();
  return row;
}

std::optional<TraceRow> RowReader::next_in_runs() {
  if (!records_->next()) return {};
  const auto tokens = [&](Column column) {
    return records_->text(column).empty() ? 0 : records_->count(column, kMostTokens);
  };
  TraceRow row{.input_tokens = tokens(input_), .output_tokens = tokens(output_)};
  if (cache_ && row.output_tokens > 0) {
    const detail::LoggedCache::Prompt prompt = cache_->read(*records_, row.input_tokens);
    row.input_tokens = prompt.tokens;
    if (!hashes_ && !prefixes_) row.cached_tokens = prompt.cached;
  }
  if (delay_) row.delay = read_delay(*delay_);
  if (time_ && !row.delay) row.stamp = read_stamp(*time_);
  if (row.failed()) return row;
  if (class_) row.request_class = read_class(*class_);
  row.conversation = read_name(conversation_);
  row.parent = read_name(parent_);
  if (turn_) row.turn = std::max(0, tokens(*turn_) - 1);
  if (hashes_) read_hashes(*hashes_, row);
  if (prefixes_) read_prefixes(*prefixes_, row);
  if (row.delay) read_wait(row);
  if (scored_) row.scored = records_->number(*scored_) != 0;
  return row;
}

// In a trace without times, a row whose delay is not a number stands alone.
std::optional<Seconds> RowReader::read_delay(Column column) {
  const auto possible = [](double ms) { return ms >= 0 && milliseconds(ms) <= kLatestArrival; };
  if (!time_) {
    const double ms = parse_number(records_->text(column)).value_or(-1);
    return possible(ms) ? std::optional<Seconds>(milliseconds(ms)) : std::nullopt;
  }
  if (!records_->text(*time_).empty()) return {};
  const double ms = records_->text(column).empty() ? 0 : records_->number(column);
  if (!possible(ms)) records_->fail(column, "must be 0 or more milliseconds");
  return milliseconds(ms);
}

void RowReader::read_wait(TraceRow& row) {
  any_delay_ = true;
  const bool whole = context_mode_ && records_->text(*context_mode_).starts_with("message_array");
  row.prompt = whole ? TurnPrompts::kWhole : turn_prompts_;
  if (!waits_for_) return;
  std::string list(records_->text(*waits_for_));
  std::ranges::replace_if(
      list, [](char c) { return c == '[' || c == ']' || c == ',' || c == '"'; }, ' ');
  std::istringstream names(list);
  for (std::string name; names >> name;) {
    if (const auto other = hashed_name(name)) row.awaited_conversations.push_back(*other);
  }
}

long double RowReader::read_stamp(Column column) {
  std::string joined = date_ ? detail::day_of(records_->text(*date_)) + ' ' : "";
  if (date_) joined += records_->text(column);
  const std::string_view text = date_ ? joined : records_->text(column);
  if (!dated_) {
    dated_ = text.find(':') != text.npos || std::ranges::count(text, '/') > 1 ||
             std::ranges::count(text, '-') > 1;
  }
  if (!*dated_) {
    const double rounded = records_->number(column);
    const std::string_view digits = records_->text(column);
    long double exact = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), exact).ptr;
    return end == digits.data() + digits.size() ? exact : rounded;
  }
  const auto time = dates_.parse(text);
  if (!time) {
    records_->fail(column,
                   fmt::format("\"{:.60}\" is not a date and time like the others; write it "
                               "as 2024-05-12 13:45:00.25",
                               text));
  }
  return static_cast<long double>(time.value_or(Duration{}).count());
}

std::optional<std::uint64_t> RowReader::read_name(std::optional<Column> column) {
  return hashed_name(column ? records_->text(*column) : "");
}

int RowReader::read_class(Column column) {
  const std::string_view name = records_->text(column);
  const auto found = std::ranges::find(class_names_, name);
  if (found == class_names_.end()) {
    records_->fail(column,
                   fmt::format("\"{:.60}\" is not a class; add it to workload.classes", name));
  }
  return static_cast<int>(found - class_names_.begin());
}

void RowReader::read_hashes(Column column, TraceRow& row) {
  row.block_runs = detail::chain_ids(records_->text(column));
  if (common_blocks_ && !records_->text(*common_blocks_).empty())
    row.common_blocks = records_->count(*common_blocks_, kMostTokens);
  const bool stated = block_size_ && !records_->text(*block_size_).empty();
  row.block_tokens = stated ? std::max(1, records_->count(*block_size_, kMostTokens))
                            : format_.block_tokens.value_or(1);
  const std::int64_t tokens = row.input_tokens + row.output_tokens;
  if (detail::Blocks(row.block_runs).size() > ceil_div<std::int64_t>(tokens, row.block_tokens)) {
    records_->fail(column, fmt::format("lists more blocks of {} than {} tokens fill; set "
                                       "workload.trace_format.block_tokens",
                                       row.block_tokens, tokens));
  }
}

void RowReader::read_prefixes(Column column, TraceRow& row) {
  row.block_tokens = 16;  // vLLM's
  row.block_runs = detail::chain_parts(records_->text(column), row.input_tokens, row.block_tokens);
}

Seconds RowReader::stamp_unit(long double earliest, long double latest) const {
  if (!time_ || earliest == latest || dated_.value_or(false)) return Duration{1};
  if (format_.time_unit_s > 0) return Seconds{format_.time_unit_s};
  const std::string& name = records_->names()[time_->index];
  if (const std::optional<Seconds> named = detail::unit_in_name(name)) return *named;
  for (const double unit : {1.0, 1e-3, 1e-6, 1e-9}) {
    const bool unix_time = earliest * unit > 1.4e9 && latest * unit < 2.6e9;  // 2014-2052
    if (unix_time) return Seconds{unit};
  }
  if (folded(name) == "arrivedat") return Seconds{1};  // Vidur
  if (folded(name) == "timestamp") {
    if (records_->find("Request tokens")) return Seconds{1};  // BurstGPT
    if (hashes_)
      return records_->find("chat_id") ? Seconds{1} : milliseconds(1);  // Bailian, Mooncake
    if (delay_) return milliseconds(1);                                 // aiperf
  }
  throw InputError(file_.string(),
                   fmt::format("the times in \"{}\" run from {} to {} in an unknown unit; set "
                               "workload.trace_format.time_unit to s, ms, us, ns, min or days",
                               name, static_cast<double>(earliest), static_cast<double>(latest)));
}

std::vector<Column> RowReader::unread_columns() const {
  std::vector<bool> read(records_->names().size());
  for (const std::optional<Column>& column :
       {std::optional(input_), std::optional(output_), time_, date_, class_, conversation_, parent_,
        turn_, hashes_, prefixes_, scored_, delay_, block_size_, common_blocks_, waits_for_,
        context_mode_,
        format_.model.empty() ? std::nullopt : detail::find_model_column(*records_)}) {
    if (column) read[column->index] = true;
  }
  if (cache_) {
    for (const Column column : cache_->columns()) read[column.index] = true;
  }
  std::vector<Column> unread;
  for (std::size_t i = 0; i < read.size(); ++i) {
    if (!read[i]) unread.push_back({i});
  }
  return unread;
}

Warnings RowReader::warnings() const {
  Warnings all;
  const auto unused = [&](bool holds, std::string_view key, std::string_view reason) {
    if (holds)
      all.push_back(fmt::format("workload.trace_format.{} has no effect: {}.", key, reason));
  };
  const bool dated = dated_.value_or(false);
  unused(format_.time_unit_s > 0 && (dated || !time_), "time_unit",
         "the trace has no times that are numbers");
  unused(format_.date_order != DateOrder::kUnknown && !dated, "date_order",
         "the trace has no dates");
  unused(block_tokens_given_ && !hashes_, "block_tokens", "the trace has no hash_ids");
  unused(format_.turn_prompts != TurnPrompts::kUnknown && !any_delay_, "turn_prompts",
         "no turn of the trace has a delay in place of a time");
  if (cache_) cache_->warn(!hashes_ && !prefixes_, all);
  return all;
}

}  // namespace moesim
