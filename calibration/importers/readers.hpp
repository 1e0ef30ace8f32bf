#pragma once

#include "calibration/importers/measurements.hpp"
#include "core/csv.hpp"

namespace moesim {

// One for each row of the table of file kinds in measurements.cpp.
void read_expert_table(const Path& file, Measurements& into, Warnings& warnings);
void read_gemm_table(const Path& file, Measurements& into, Warnings& warnings);
void read_attention_table(const Path& file, Measurements& into, Warnings& warnings);
void read_collective_table(const Path& file, Measurements& into, Warnings& warnings);
void read_exchange_table(const Path& file, Measurements& into, Warnings& warnings);
void read_nccl_log(const Path& file, Measurements& into, Warnings& warnings);
void read_device_table(const Path& file, Measurements& into, Warnings& warnings);
void read_small_kernel_table(const Path& file, Measurements& into, Warnings& warnings);

constexpr Range kDimension{1, 1e7};

// Read as a whole number, which settles "4,096" and "4.096".
inline double count_in(const CsvReader& table, std::string_view name, Range range = kDimension) {
  return static_cast<double>(table.integer(table.column(name), range));
}

// Calls `row` with the columns common to every timing table, for each row that has no flag. A last
// row that was cut short is left out, with a warning.
void for_each_timing(const Path& file, Measurements& into, Warnings& warnings,
                     const std::function<void(const CsvReader&, const Sample&)>& row);

// From a name as nccl-tests and the tables spell it, such as "alltoall".
std::optional<Collective> collective_named(std::string_view name);

namespace detail {

void read_fused_expert_table(const Path& file, Measurements& into, Warnings& warnings);
void read_attention_block_table(const Path& file, Measurements& into, Warnings& warnings);
void read_sparse_kernel_table(const Path& file, Measurements& into, Warnings& warnings);
void read_recurrence_table(const Path& file, Measurements& into, Warnings& warnings);
void read_hyper_connection_table(const Path& file, Measurements& into, Warnings& warnings);

// Leaves out, of the kernels from `first` on, the entries whose smallest calls take far longer than
// a kernel can. They time the host, which a step pays for apart, and only outside a CUDA graph.
void drop_host_bound(Measurements& into, std::size_t first);

// One of kKernelFormats.
WeightFormat format_in(const CsvReader& table, std::string_view column);

// The value that the cell names; any other text is an error that lists the choices.
template <class Value>
Value choice_in(const CsvReader& table, std::string_view column,
                std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == table.text(column)) return value;
    names += (names.empty() ? "" : ", ") + std::string(name);
  }
  table.fail(column, "must be one of " + names);
}

// aiconfigurator's rows do.
inline bool claims_graph_replay(const CsvReader& table) {
  return table.optional_text("source") == "aic";
}

inline bool times_prompts(const CsvReader& table) {
  return choice_in<bool>(table, "phase", {{"decode", false}, {"prefill", true}});
}

}  // namespace detail
}  // namespace moesim
