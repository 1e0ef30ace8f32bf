#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "core/error.hpp"
#include "workloads/traces/selections.hpp"

namespace moesim::detail {
namespace {

class OneModelRecords final : public Records {
 public:
  OneModelRecords(std::unique_ptr<Records> all, Column column, std::string model, Path file)
      : all_(std::move(all)), column_(column), model_(std::move(model)), file_(std::move(file)) {}

  bool next() override {
    constexpr std::size_t kMostListed = 30;
    while (all_->next()) {
      const std::string_view model = all_->text(column_);
      if (model == model_) return found_ = true;
      if (!found_ && !model.empty() && others_.size() < kMostListed)
        others_.emplace(model.substr(0, 100));
    }
    if (found_) return false;
    throw InputError(file_.string(),
                     fmt::format("has no request for \"{}\"; set workload.trace_format.model to "
                                 "one of: {}",
                                 model_, fmt::join(others_, ", ")));
  }

  const std::vector<std::string>& names() const override { return all_->names(); }
  std::optional<Column> find(std::string_view name) const override { return all_->find(name); }
  std::string_view text(Column column) override { return all_->text(column); }
  double number(Column column) override { return all_->number(column); }
  int count(Column column, int most) override { return all_->count(column, most); }
  [[noreturn]] void fail(Column column, std::string_view problem) const override {
    all_->fail(column, problem);
    std::abort();  // the compiler cannot tell that a virtual call never returns
  }

 private:
  std::unique_ptr<Records> all_;
  Column column_;
  std::string model_;
  Path file_;
  bool found_ = false;
  std::set<std::string> others_;
};

}  // namespace

std::optional<Column> find_model_column(const Records& records) {
  for (const std::string_view name : {"model", "model_name", "model_id"}) {
    if (const std::optional<Column> column = records.find(name)) return column;
  }
  return {};
}

std::unique_ptr<Records> only_model(std::unique_ptr<Records> records, const std::string& model,
                                    const Path& file) {
  const std::optional<Column> column = find_model_column(*records);
  if (!column) {
    throw InputError(file.string(),
                     "gives no column model, model_name or model_id; remove "
                     "workload.trace_format.model");
  }
  return std::make_unique<OneModelRecords>(std::move(records), *column, model, file);
}

}  // namespace moesim::detail
