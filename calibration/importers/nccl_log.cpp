#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <sstream>
#include <utility>

#include "calibration/importers/console_text.hpp"
#include "calibration/importers/readers.hpp"

namespace moesim {
namespace {

using LogWords = std::vector<std::string>;

struct LogRow {
  double bytes = 0;
  double time_us = 0;
  double algbw = 0;
  double busbw = 0;
  bool reduces = false;
};

// One run of one nccl-tests program.
struct LogTest {
  std::string name;  // old versions do not print it
  std::string gpu;
  std::set<int> ranks;
  std::set<std::string> hosts;
  std::vector<LogRow> rows;
};

// Launchers put tags such as "[1,0]<stdout>:" or "3: " before each line.
LogWords log_words(std::string_view line) {
  for (const std::string_view tag : {"<stdout>:", "<stderr>:"}) {
    if (const auto at = line.find(tag); at != std::string_view::npos) {
      line.remove_prefix(at + tag.size());
    }
  }
  std::istringstream stream{std::string(line)};
  LogWords words{std::istream_iterator<std::string>(stream), {}};
  if (!words.empty() && words[0].ends_with(':')) words.erase(words.begin());
  if (!words.empty() && words[0].size() > 1 && words[0][0] == '#') {  // "#size"
    words[0].erase(0, 1);
    words.insert(words.begin(), "#");
  }
  return words;
}

std::size_t place_of(const LogWords& words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) - words.begin();
}

// Old versions name the test only through its bus bandwidth: above the algorithm's for all-reduce.
std::optional<Collective> operation_of(const LogTest& test) {
  if (!test.name.empty()) return collective_named(test.name);
  const LogRow& last = test.rows.back();
  const bool two_ranks = test.ranks.size() == 2;
  if (!last.reduces) return {};
  if (last.busbw < last.algbw) return Collective::kReduceScatter;
  return last.busbw > last.algbw || two_ranks ? Collective::kAllReduce
                                              : std::optional<Collective>{};
}

// busbw / algbw is (n - 1) / n, and twice that for all-reduce. 0 if that does not tell.
int ranks_from_bandwidths(const LogTest& test, Collective operation) {
  constexpr double kPrinted = 0.01;  // GB/s
  const LogRow& last = test.rows.back();
  const double passes = operation == Collective::kAllReduce ? 2 : 1;
  const double ranks = 1 / (1 - last.busbw / last.algbw / passes);
  const bool certain = ranks > 1.5 && ranks < 4096 && ranks * ranks * kPrinted / last.algbw < 0.5;
  return certain ? static_cast<int>(std::lround(ranks)) : 0;
}

class NcclLog {
 public:
  NcclLog(const Path& file, Measurements& into, Warnings& warnings)
      : file_(file.string()), into_(into), warnings_(warnings) {}

  void read(std::string_view line) {
    if (line.find("Provider is efa") != std::string_view::npos) network_ = Transport::kEfa;
    const LogWords words = log_words(line);
    if (words.size() < 3) return;
    if (words[0] != "#") return read_row(words);
    if (words[1] == "Avg") return finish(true);
    const bool opens = place_of(words, "starting:") + 1 < words.size() || words[1] == "nThread";
    if ((opens || words[1] == "size") && !test_.rows.empty()) finish(false);
    if (opens && words[1] != "nThread")
      test_.name = words.back().substr(0, words.back().find("_perf"));
    if (words[1] == "Rank") read_rank(words);
    if (words[1] == "size") columns_.assign(words.begin() + 1, words.end());
  }

  void finish(bool concluded) {
    const LogTest test = std::exchange(test_, {});
    if (!concluded && (!test.rows.empty() || !test.name.empty() || !test.ranks.empty())) {
      warn(fmt::format("a test is cut off; its {} whole rows are used", test.rows.size()));
    }
    if (test.rows.empty()) return;
    if (const std::optional<CollectiveSample> common = identify(test)) {
      for (const LogRow& row : test.rows) {
        CollectiveSample& sample = into_.collectives.emplace_back(*common);
        sample.from_log = true;
        sample.size = row.bytes;
        sample.time = microseconds(row.time_us);
      }
    }
  }

  void warn_of_unread_rows() {
    if (unread_rows_ == 0) return;
    warn(
        fmt::format("{} rows are left out, as they do not match a header such as \"# size count "
                    "type redop root time algbw busbw\" above them",
                    unread_rows_));
  }

 private:
  void warn(std::string_view problem) {
    warn_once(warnings_, fmt::format("In {}, {}.", file_, problem));
  }

  // "#  Rank  0 Group  0 Pid 7 on node1 device  0 [0000:1b:00] NVIDIA H100 80GB HBM3"
  void read_rank(const LogWords& words) {
    const std::size_t on = place_of(words, "on");
    const std::optional<double> rank = parse_number(words[2]);
    if (!rank || *rank < 0 || *rank >= 4096 || on + 5 >= words.size()) return;
    test_.ranks.insert(static_cast<int>(*rank));
    test_.hosts.insert(words[on + 1]);
    std::string name;
    for (std::size_t i = on + 5; i < words.size(); ++i) name += words[i] + " ";
    if (test_.gpu.empty()) test_.gpu = gpu_name_of(name);
  }

  // The out-of-place figures, which come first. A word after them shows that they are whole.
  void read_row(const LogWords& words) {
    const std::size_t time = place_of(columns_, "time");
    const auto number = [&](std::size_t at) { return parse_number(words[at]).value_or(-1); };
    // A size, a count and a type, and enough figures that it was not cut off.
    constexpr std::size_t kWordsOfWholeRow = 10;
    const bool looks_timed =
        words.size() >= kWordsOfWholeRow && number(0) > 0 && number(1) > 0 && number(2) < 0;
    if (time >= columns_.size() || time + 3 >= words.size()) {
      unread_rows_ += looks_timed ? 1 : 0;
      return;
    }
    const LogRow row{number(0), number(time), number(time + 1), number(time + 2),
                     place_of(words, "sum") < time};
    if (row.bytes > 0 && row.time_us > 0 && row.algbw >= 0 && row.busbw >= 0) {
      test_.rows.push_back(row);
    } else if (looks_timed) {
      ++unread_rows_;
    }
  }

  // The rows of these two look alike.
  std::optional<Collective> operation_in_file_name() {
    const std::string name = folded(Path(file_).stem().string());
    const bool gathers = name.find("allgather") != std::string::npos;
    if (gathers == (name.find("alltoall") != std::string::npos)) return {};
    warn(fmt::format("the operation is not named, and is taken from the file's name to be {}",
                     gathers ? "all_gather" : "alltoall"));
    return collective_named(gathers ? "all_gather" : "alltoall");
  }

  std::optional<CollectiveSample> identify(const LogTest& test) {
    constexpr int kAssumedNodeGpus = 8;
    std::optional<Collective> operation = operation_of(test);
    if (!operation && test.name.empty() && !test.rows.back().reduces)
      operation = operation_in_file_name();
    if (!operation) {
      warn(test.name.empty() ? "a test is left out, as its operation is not named; if it is "
                               "all_gather or alltoall, put that in the file's name"
                             : "a test is left out, as its operation is not one that serving uses");
      return {};
    }
    CollectiveSample sample{{test.gpu, "nccl"}};
    sample.gpus = static_cast<int>(test.ranks.size());
    sample.nodes = std::min(sample.gpus, static_cast<int>(test.hosts.size()));
    if (test.ranks.empty()) {
      sample.gpus = ranks_from_bandwidths(test, *operation);
      sample.nodes = ceil_div(sample.gpus, kAssumedNodeGpus);
      warn(sample.gpus < 2 ? "no ranks are listed, and a test is too short to tell their number"
                           : fmt::format("no ranks are listed; its bandwidths imply {} GPUs, taken "
                                         "to be 8 a node",
                                         sample.gpus));
    }
    if (sample.gpus < 2) return {};
    sample.key = {*operation, sample.nodes > 1 ? network_ : Transport::kNvlink};
    sample.shape = fmt::format("{} GPUs in {} nodes", sample.gpus, sample.nodes);
    return sample;
  }

  std::string file_;
  Measurements& into_;
  Warnings& warnings_;
  Transport network_ = Transport::kInfiniband;
  LogWords columns_;
  LogTest test_;
  int unread_rows_ = 0;
};

}  // namespace

void read_nccl_log(const Path& file, Measurements& into, Warnings& warnings) {
  NcclLog log(file, into, warnings);
  LineReader lines(file);
  while (const auto line = lines.next()) log.read(detail::as_displayed(*line));
  log.finish(false);
  log.warn_of_unread_rows();
}

}  // namespace moesim
