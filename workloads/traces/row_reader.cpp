#include "workloads/traces/row_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "core/lines.hpp"
#include "workloads/arrivals.hpp"
#include "workloads/traces/column_names.hpp"

namespace moesim {
namespace {

// The names that Azure, BurstGPT, Mooncake, Bailian, Vidur and OpenAI-style logs use.
constexpr std::string_view kInputNames[] = {
    "input_tokens",  "ContextTokens",       "Request tokens", "input_length", "num_prefill_tokens",
    "prompt_tokens", "usage.prompt_tokens", "prompt_len",     "input_len",    "input_toks"};
constexpr std::string_view kOutputNames[] = {
    "output_tokens",           "GeneratedTokens",   "Response tokens",
    "output_length",           "num_decode_tokens", "completion_tokens",
    "usage.completion_tokens", "output_len",        "output_toks"};
constexpr std::string_view kConversationNames[] = {"session_id", "conversation_id", "chat_id"};

std::vector<std::string_view> likely_names(const TraceColumns& columns) {
  std::vector<std::string_view> names(std::begin(kInputNames), std::end(kInputNames));
  names.insert(names.end(), std::begin(kOutputNames), std::end(kOutputNames));
  for (const std::string* chosen : {&columns.time, &columns.input_tokens, &columns.output_tokens}) {
    if (!chosen->empty()) names.emplace_back(*chosen);
  }
  return names;
}

}  // namespace

RowReader::RowReader(const Workload& workload, DateOrder order)
    : file_(workload.trace),
      format_(workload.trace_format),
      class_names_(workload.class_names()),
      records_(open_records(file_, likely_names(format_.columns))),
      dates_(order) {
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
  if (conversation_ && time_) delay_ = records_->find("delay");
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

std::optional<TraceRow> RowReader::next() {
  if (!records_->next()) return {};
  const auto tokens = [&](Column column) {
    return records_->text(column).empty() ? 0 : records_->count(column, kMostTokens);
  };
  TraceRow row{.input_tokens = tokens(input_), .output_tokens = tokens(output_)};
  if (delay_ && time_ && records_->text(*time_).empty()) {
    row.delay = milliseconds(records_->text(*delay_).empty() ? 0 : records_->number(*delay_));
    if (!(*row.delay >= Seconds{} && *row.delay <= kLatestArrival))
      records_->fail(*delay_, "must be 0 or more milliseconds");
  } else if (time_) {
    row.stamp = read_stamp(*time_);
  }
  if (row.failed()) return row;
  if (class_) row.request_class = read_class(*class_);
  row.conversation = read_name(conversation_);
  row.parent = read_name(parent_);
  if (turn_) row.turn = std::max(0, tokens(*turn_) - 1);
  if (hashes_) read_hashes(*hashes_, row);
  if (prefixes_) read_prefixes(*prefixes_, row);
  if (scored_) row.scored = records_->number(*scored_) != 0;
  return row;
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
  std::string_view name = column ? records_->text(*column) : "";
  if (name.ends_with(".0")) name.remove_suffix(2);
  if (name.empty() || name == "-1") return {};
  return Seed(0).stream(name)();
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

// Chained, since some traces name a block by its own tokens alone.
void RowReader::read_hashes(Column column, TraceRow& row) {
  constexpr std::string_view kSeparators = "[], \"";
  std::string_view list = records_->text(column);
  std::uint64_t chain = 0;
  while (list.find_first_not_of(kSeparators) != std::string_view::npos) {
    list.remove_prefix(list.find_first_not_of(kSeparators));
    std::string_view name = list.substr(0, list.find_first_of(kSeparators));
    list.remove_prefix(name.size());
    if (name.ends_with(".0")) name.remove_suffix(2);
    chain = Seed(chain).stream(name)();
    row.block_hashes.push_back(chain);
  }
  const bool stated = block_size_ && !records_->text(*block_size_).empty();
  row.block_tokens = stated ? std::max(1, records_->count(*block_size_, kMostTokens))
                            : format_.block_tokens.value_or(1);
  const std::int64_t tokens = row.input_tokens + row.output_tokens;
  if (std::ssize(row.block_hashes) > ceil_div<std::int64_t>(tokens, row.block_tokens)) {
    records_->fail(column, fmt::format("lists more blocks of {} than {} tokens fill; set "
                                       "workload.trace_format.block_tokens",
                                       row.block_tokens, tokens));
  }
}

// The prompt begins with these parts, each as name:tokens. A block is named by all the parts that
// reach into it or come before it. Other text in such a column names nothing that is shared.
void RowReader::read_prefixes(Column column, TraceRow& row) {
  constexpr int kBlockTokens = 16;  // vLLM's
  std::istringstream parts{std::string(records_->text(column))};
  std::uint64_t chain = 0;
  int end = 0;
  for (std::string part; parts >> part;) {
    const std::size_t colon = part.rfind(':');
    const auto tokens = colon == part.npos ? std::nullopt : parse_number(part.substr(colon + 1));
    if (!tokens || *tokens < 0) break;
    chain = Seed(chain).stream(part.substr(0, colon))();
    end += static_cast<int>(std::min<double>(*tokens, row.input_tokens - end));
    while (std::ssize(row.block_hashes) < end / kBlockTokens)
      row.block_hashes.push_back(hash_pair(chain, row.block_hashes.size()));
  }
  row.block_tokens = kBlockTokens;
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
        turn_, hashes_, prefixes_, scored_, delay_, block_size_}) {
    if (column) read[column->index] = true;
  }
  std::vector<Column> unread;
  for (std::size_t i = 0; i < read.size(); ++i) {
    if (!read[i]) unread.push_back({i});
  }
  return unread;
}

Warnings RowReader::unused_settings() const {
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
  return all;
}

}  // namespace moesim
