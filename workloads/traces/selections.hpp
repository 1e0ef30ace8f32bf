// Records that are drawn from other records: those of a folder's files, or those of one model.
#pragma once

#include "workloads/traces/records.hpp"

namespace moesim::detail {

// Its traces one after another, in order of name. They must be of one form.
std::unique_ptr<Records> open_folder(const Path& folder,
                                     const std::vector<std::string_view>& likely_names);

std::optional<Column> find_model_column(const Records& records);

// If no record names that model, the end of the records is an InputError.
std::unique_ptr<Records> only_model(std::unique_ptr<Records> records, const std::string& model,
                                    const Path& file);

}  // namespace moesim::detail
