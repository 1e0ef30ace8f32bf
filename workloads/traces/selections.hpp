// Records that are drawn from other records: those of a folder's files, or those of one model.
#pragma once

#include "workloads/traces/records.hpp"

namespace moesim::detail {

// In order of name.
std::vector<Path> trace_files_in(const Path& folder);

// Its traces one after another. They must be of one form.
std::unique_ptr<Records> open_folder(const Path& folder,
                                     const std::vector<std::string_view>& likely_names);

std::optional<Column> find_model_column(const Records& records);

// If no record names that model, the end of the records is an InputError.
std::unique_ptr<Records> only_model(std::unique_ptr<Records> records, const std::string& model,
                                    const Path& file);

}  // namespace moesim::detail
