#include "calibration/importers/measurements.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "calibration/importers/console_text.hpp"
#include "calibration/importers/readers.hpp"

namespace moesim {
namespace {

struct FileKind {
  std::string_view name;
  std::vector<std::string_view> marks;  // words that one of its lines has: columns or JSON keys
  void (*read)(const Path&, Measurements&, Warnings&);
};

// The first kind that matches is taken.
const std::vector<FileKind>& file_kinds() {
  static const std::vector<FileKind> kinds{
      {"timings of fused exchanges and experts",
       {"inter", "tokens_per_rank", "time_us"},
       detail::read_fused_expert_table},
      {"expert timings", {"inter", "experts", "time_us"}, read_expert_table},
      {"GEMM timings", {"n", "k", "m", "time_us"}, read_gemm_table},
      {"attention timings", {"q_heads", "kv_heads", "time_us"}, read_attention_table},
      {"timings of attention blocks",
       {"model", "past_tokens", "time_us"},
       detail::read_attention_block_table},
      {"sparse attention timings",
       {"part", "past_tokens", "time_us"},
       detail::read_sparse_kernel_table},
      {"linear attention timings",
       {"key_heads", "value_heads", "time_us"},
       detail::read_recurrence_table},
      {"hyper-connection timings",
       {"streams", "sites", "time_us"},
       detail::read_hyper_connection_table},
      {"collective timings", {"op", "gpus", "bytes", "time_us"}, read_collective_table},
      {"dispatch and combine timings", {"tokens_per_rank", "time_us"}, read_exchange_table},
      {"small-kernel timings", {"kernel", "time_us"}, read_small_kernel_table},
      {"a device report", {"name", "value", "unit"}, read_device_table},
      {"an nccl-tests log", {"size", "algbw", "busbw"}, read_nccl_log},
  };
  return kinds;
}

std::vector<std::string> lower_case_words(std::string_view text) {
  std::vector<std::string> words(1);
  for (const unsigned char letter : text) {
    if (std::isalnum(letter) != 0 || letter == '_') {
      words.back() += static_cast<char>(std::tolower(letter));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

bool has_word(const std::vector<std::string>& words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

const FileKind* kind_of(const Path& file) {
  constexpr int kLinesSearched = 200'000;  // NCCL's debug output can precede a log's table
  constexpr std::size_t kLettersSearched = 1 << 16;
  LineReader lines(file);
  while (const auto line = lines.next()) {
    if (lines.line_number() > kLinesSearched) break;
    const std::string text = detail::as_displayed(line->substr(0, kLettersSearched));
    const std::vector<std::string> words = lower_case_words(text);
    const std::string letters = folded(text);
    const auto in_line = [&](std::string_view mark) {  // "time_us" may be written "Time (us)"
      return mark.find('_') == mark.npos ? has_word(words, mark)
                                         : letters.find(folded(mark)) != letters.npos;
    };
    for (const FileKind& kind : file_kinds()) {
      if (std::all_of(kind.marks.begin(), kind.marks.end(), in_line)) return &kind;
    }
  }
  return nullptr;
}

std::string unknown_kind_text(const Path& file) {
  for (LineReader lines(file); const auto line = lines.next();) {
    if (line->find("Test NCCL failure") != std::string_view::npos) {
      return fmt::format(
          "is the log of an nccl-tests run that failed, at line {}, before it timed anything; run "
          "it again with NCCL_DEBUG=INFO to see why",
          lines.line_number());
    }
  }
  std::string text = "is not a kind of file that moesim can fit. It reads:";
  for (const FileKind& kind : file_kinds()) text += fmt::format("\n  {}", kind.name);
  return text + "\n  a benchmark's result, or a table of serving runs\n  a recording of routing";
}

bool read_if_known(const Path& file, Measurements& into, Warnings& warnings) {
  const FileKind* kind = kind_of(file);
  if (kind == nullptr) return false;
  const auto taken = [&] {
    return std::tuple{into.kernels.size(), into.collectives.size(), into.unused_rows};
  };
  const auto before = taken();
  kind->read(file, into, warnings);
  if (taken() == before && kind->read != read_device_table) {
    warnings.push_back(fmt::format("{} looks like {}, but gave no measurement; check its rows.",
                                   file.string(), kind->name));
  }
  into.files.push_back(file.filename().string());
  into.paths.push_back(file);
  return true;
}

void read_folder(const Path& folder, Measurements& into, Warnings& warnings) {
  std::set<Path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.is_regular_file()) files.insert(entry.path());
  }
  for (const Path& file : files) {
    if (read_if_known(file, into, warnings)) continue;
    warnings.push_back(fmt::format("{} holds no measurements that moesim knows.", file.string()));
  }
}

bool ends_with_newline(const Path& file) {
  std::ifstream input = open_input(file);
  return input.seekg(-1, std::ios::end) && input.get() == '\n';
}

}  // namespace

Measurements read_measurements(const std::vector<Path>& paths, Warnings& warnings) {
  Measurements measurements;
  for (const Path& path : paths) {
    if (std::filesystem::is_directory(path)) {
      read_folder(path, measurements, warnings);
    } else if (!read_if_known(path, measurements, warnings)) {
      throw InputError(path.string(), unknown_kind_text(path));
    }
  }
  return measurements;
}

bool detail::holds_timings(const Path& path) {
  return std::filesystem::is_directory(path) || kind_of(path) != nullptr;
}

std::string gpu_name_of(std::string_view reported) {
  const std::vector<std::string> words = lower_case_words(reported);
  if (has_word(words, "rtx") && has_word(words, "pro") && has_word(words, "6000")) {
    return "rtx-pro-6000";
  }
  std::string name;
  for (const std::string& word : words) {
    if (gpu_catalog().contains(word)) {
      name = word;
      for (const std::string_view variant : {"pcie", "nvl", "40gb"}) {
        if (has_word(words, variant)) name += fmt::format("-{}", variant);
      }
      break;
    }
    if (word != "nvidia") name += (name.empty() ? "" : "-") + word;
  }
  return name;
}

void for_each_timing(const Path& file, Measurements& into, Warnings& warnings,
                     const std::function<void(const CsvReader&, const Sample&)>& row) {
  CsvReader table(file, {"gpu", "backend", "time_us"});
  std::string reported;
  Sample sample;
  try {
    while (table.next()) {
      if (!table.optional_text("flag").empty()) {
        ++into.unused_rows["flagged in their table"];
        continue;
      }
      if (table.optional_text("time_us").empty() && !table.optional_text("reported_gb_s").empty()) {
        ++into.unused_rows["with a rate but no time"];
        continue;
      }
      if (table.text("gpu") != reported) sample.gpu = gpu_name_of(reported = table.text("gpu"));
      sample.backend = table.text("backend");
      sample.time = microseconds(table.number("time_us", {1e-3, 1e12}));
      row(table, sample);
    }
  } catch (const InputError&) {
    if (ends_with_newline(file) || table.next()) throw;
    warnings.push_back(fmt::format("{} is cut off; its last row is left out.", file.string()));
  }
}

}  // namespace moesim
