#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/lines.hpp"
#include "workloads/traces/selections.hpp"

namespace moesim::detail {
namespace {

bool is_trace_file(const std::filesystem::directory_entry& entry) {
  constexpr std::string_view kEndings[] = {"json", "jsonl", "ndjson", "csv", "tsv"};
  Path name = entry.path().filename();
  if (name.extension() == ".gz") name = name.stem();
  std::error_code ignored;
  return !name.string().starts_with('.') && !entry.is_directory(ignored) &&
         std::ranges::count(kEndings, folded(name.extension().string())) > 0;
}

class FolderRecords final : public Records {
 public:
  // A file may lack a column, so several are searched for them.
  FolderRecords(const Path& folder, const std::vector<std::string_view>& likely)
      : files_(trace_files_in(folder)), likely_(likely.begin(), likely.end()) {
    constexpr std::size_t kFilesSearched = 32;
    for (std::size_t i = 0; i < std::min(files_.size(), kFilesSearched); ++i) {
      open(i);
      for (const std::string& name : file_->names()) {
        if (!find(name)) names_.push_back(name);
      }
    }
    open(0);
  }

  const std::vector<std::string>& names() const override { return names_; }

  std::optional<Column> find(std::string_view name) const override {
    const auto found = std::ranges::find(names_, folded(name), folded);
    if (found == names_.end()) return {};
    return Column{static_cast<std::size_t>(found - names_.begin())};
  }

  bool next() override {
    while (!file_->next()) {
      if (index_ + 1 == files_.size()) return false;
      open(index_ + 1);
    }
    return true;
  }

  std::string_view text(Column column) override {
    const std::optional<Column> own = columns_[column.index];
    return own ? file_->text(*own) : std::string_view();
  }
  double number(Column column) override { return file_->number(needed(column)); }
  int count(Column column, int most) override { return file_->count(needed(column), most); }
  [[noreturn]] void fail(Column column, std::string_view problem) const override {
    file_->fail(needed(column), problem);
    std::abort();  // the compiler cannot tell that a virtual call never returns
  }

 private:
  void open(std::size_t index) {
    index_ = index;
    file_ = open_records(files_[index], {likely_.begin(), likely_.end()});
    columns_.clear();
    for (const std::string& name : names_) columns_.push_back(file_->find(name));
    std::vector<bool> form;
    form.reserve(likely_.size());
    for (const std::string& name : likely_) form.push_back(file_->find(name).has_value());
    if (index == 0) form_ = form;
    if (form != form_) refuse("names its lengths differently");
  }

  Column needed(Column column) const {
    const std::optional<Column> own = columns_[column.index];
    if (!own) refuse(fmt::format("has no column \"{}\"", names_[column.index]));
    return *own;
  }

  [[noreturn]] void refuse(std::string_view difference) const {
    throw InputError(files_[index_].string(),
                     fmt::format("{}, unlike others in its folder (the first is {}); keep only "
                                 "traces of one form there",
                                 difference, files_[0].filename().string()));
  }

  std::vector<Path> files_;
  std::vector<std::string> likely_;
  std::vector<bool> form_;  // which of those the first file has
  std::vector<std::string> names_;
  std::size_t index_ = 0;
  std::unique_ptr<Records> file_;
  std::vector<std::optional<Column>> columns_;  // where this file has each name
};

}  // namespace

std::vector<Path> trace_files_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (is_trace_file(entry)) files.push_back(entry.path());
  }
  if (error) {
    throw InputError(folder.string(),
                     fmt::format("cannot be listed ({}); check its permissions", error.message()));
  }
  if (files.empty()) {
    throw InputError(folder.string(),
                     "is a folder with no .json, .jsonl, .csv or .tsv file; name a trace, or the "
                     "folder that holds the traces");
  }
  std::ranges::sort(files);
  return files;
}

std::unique_ptr<Records> open_folder(const Path& folder,
                                     const std::vector<std::string_view>& likely_names) {
  return std::make_unique<FolderRecords>(folder, likely_names);
}

}  // namespace moesim::detail
