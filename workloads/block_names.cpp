#include "workloads/block_names.hpp"

#include <charconv>
#include <sstream>

#include "core/lines.hpp"
#include "core/random.hpp"

namespace moesim::detail {
namespace {

// Only in its plain spelling, so that ids that differ as text stay different.
std::optional<std::uint64_t> id_as_number(std::string_view id) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(id.data(), id.data() + id.size(), number);
  if (error != std::errc{} || end != id.data() + id.size()) return {};
  return id.size() > 1 && id.front() == '0' ? std::nullopt : std::optional(number);
}

}  // namespace

void extend(std::vector<BlockRun>& runs, std::uint64_t owner, int blocks) {
  const int named = Blocks(runs).size();
  append(runs, {owner + named, blocks - named});
}

std::vector<BlockRun> runs_of(Blocks blocks) {
  std::vector<BlockRun> runs;
  while (!blocks.empty()) append(runs, blocks.take_run());
  return runs;
}

std::vector<BlockRun> chain_ids(std::string_view list) {
  constexpr std::string_view kSeparators = "[], \"";
  std::vector<BlockRun> runs;
  std::uint64_t name = 0;
  std::uint64_t next_in_run = 0;  // 0 after an id that is no number
  while (list.find_first_not_of(kSeparators) != std::string_view::npos) {
    list.remove_prefix(list.find_first_not_of(kSeparators));
    std::string_view id = list.substr(0, list.find_first_of(kSeparators));
    list.remove_prefix(id.size());
    if (id.ends_with(".0")) id.remove_suffix(2);
    const std::optional<std::uint64_t> number = id_as_number(id);
    name = next_in_run > 0 && number == next_in_run ? name + 1 : Seed(name).stream(id)();
    next_in_run = number ? *number + 1 : 0;
    append(runs, {name, 1});
  }
  return runs;
}

std::vector<BlockRun> chain_parts(std::string_view parts, int input_tokens, int block_tokens) {
  std::istringstream words{std::string(parts)};
  std::vector<BlockRun> runs;
  std::uint64_t chain = 0;
  int end = 0;
  for (std::string part; words >> part;) {
    const std::size_t colon = part.rfind(':');
    const auto tokens = colon == part.npos ? std::nullopt : parse_number(part.substr(colon + 1));
    if (!tokens || *tokens < 0) break;
    chain = Seed(chain).stream(part.substr(0, colon))();
    const int named = end / block_tokens;
    end += static_cast<int>(std::min<double>(*tokens, input_tokens - end));
    append(runs, {chain + named, end / block_tokens - named});
  }
  return runs;
}

}  // namespace moesim::detail
