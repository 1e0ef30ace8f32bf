// What an engine prints as it starts: its settings, as Python writes them, and its KV capacity.
#include <algorithm>
#include <array>
#include <cctype>

#include "core/lines.hpp"
#include "planning/import/server.hpp"

namespace moesim::detail {
namespace {

enum class Holds { kChoices, kAllSettings, kSomeSettings, kKvTokens };

struct LogMark {
  std::string_view text;  // what it holds follows this
  Engine engine;
  Holds holds;
};

constexpr auto kLogMarks = std::to_array<LogMark>({
    {"non-default args: {", Engine::kVllm, Holds::kChoices},
    {"args: Namespace(", Engine::kVllm, Holds::kAllSettings},
    {") with config: ", Engine::kVllm, Holds::kSomeSettings},
    {"Chunked prefill is enabled with ", Engine::kVllm, Holds::kSomeSettings},
    {"GPU KV cache size: ", Engine::kVllm, Holds::kKvTokens},
    {"server_args=ServerArgs(", Engine::kSglang, Holds::kAllSettings},
    {"max_total_num_tokens=", Engine::kSglang, Holds::kKvTokens},
    {"for max tokens in paged KV cache (", Engine::kTrtllm, Holds::kKvTokens},
});

std::string_view unquoted(std::string_view text) {
  text = trimmed(text);
  const bool quoted =
      text.size() > 1 && (text[0] == '\'' || text[0] == '"') && text.back() == text[0];
  return quoted ? text.substr(1, text.size() - 2) : text;
}

// Split at the commas outside all brackets and quotes, up to a bracket that closes the list.
std::vector<std::string_view> python_items(std::string_view text) {
  std::vector<std::string_view> items;
  std::size_t start = 0;
  std::size_t end = 0;
  char quote = 0;
  for (int depth = 0; end < text.size(); ++end) {
    const char letter = text[end];
    if (quote != 0 || letter == '\'' || letter == '"') {
      quote = quote == 0 ? letter : (letter == quote ? '\0' : quote);
    } else if (letter == '(' || letter == '[' || letter == '{') {
      ++depth;
    } else if ((letter == ')' || letter == ']' || letter == '}') && --depth < 0) {
      break;
    } else if (letter == ',' && depth == 0) {
      items.push_back(text.substr(start, end - start));
      start = end + 1;
    }
  }
  items.push_back(text.substr(start, end - start));
  return items;
}

// Items are name=value or 'name': value, and a value may be a dict or a Config(...) of more.
void add_python_settings(std::string_view text, const std::string& prefix, Flags& flags) {
  for (const std::string_view item : python_items(text)) {
    const std::size_t sign = item.find_first_of("=:");
    if (sign == std::string_view::npos) continue;
    const std::string name = prefix + std::string(unquoted(item.substr(0, sign)));
    std::string_view value = trimmed(item.substr(sign + 1));
    if (value.ends_with('.')) value.remove_suffix(1);
    if (value.starts_with('<'))
      value = value.substr(value.find('.') + 1, value.find(':') - value.find('.') - 1);  // an enum
    const bool nested = value.starts_with('{') ||
                        (value.ends_with(')') && value.find("Config(") != std::string_view::npos);
    if (!nested)
      add_flag(name, unquoted(value), flags);
    else if (prefix.empty())
      add_python_settings(value.substr(value.find_first_of("{(") + 1), name + ".", flags);
  }
}

std::optional<std::int64_t> leading_count(std::string_view text) {
  std::string digits(text.substr(0, text.find_first_not_of("0123456789,")));
  std::erase(digits, ',');
  const std::optional<double> count = parse_number(digits);
  return count && *count < 1e15 ? std::optional(static_cast<std::int64_t>(*count)) : std::nullopt;
}

// Of what vLLM's engine restates, only what a user's own flags may leave unsaid. It names a kind of
// quantisation for the checkpoint's too.
bool is_worth_restating(const Flag& flag) {
  constexpr std::array<std::string_view, 10> kNames{"model",
                                                    "max-seq-len",
                                                    "tensor-parallel-size",
                                                    "pipeline-parallel-size",
                                                    "data-parallel-size",
                                                    "quantization",
                                                    "kv-cache-dtype",
                                                    "enforce-eager",
                                                    "enable-prefix-caching",
                                                    "max-num-batched-tokens"};
  return std::ranges::count(kNames, flag.name) > 0;
}

}  // namespace

// The last capacity stands: TensorRT-LLM first logs that of a trial.
bool read_startup_log(const std::string& text, const Path& file, Servers& into) {
  Server server{
      .origin = file.string(), .phase = phase_named_in(file.stem().string()), .from_log = true};
  Flags restated;
  std::string notes;
  for (std::string_view rest = text; !rest.empty();
       rest.remove_prefix(std::min(rest.size() - 1, rest.find('\n')) + 1)) {
    const std::string line(rest.substr(0, rest.find('\n')));
    constexpr std::size_t kLettersNoted = 200;
    notes.append(line.substr(0, kLettersNoted)).push_back('\n');
    for (const auto& [mark, engine, holds] : kLogMarks) {
      const std::size_t at = line.find(mark);
      if (at == std::string::npos) continue;
      const std::string_view after = std::string_view(line).substr(at + mark.size());
      server.engine = engine;
      server.lists_defaults |= holds == Holds::kAllSettings;
      if (holds == Holds::kKvTokens)
        server.kv_tokens = leading_count(after);
      else
        add_python_settings(after, "", holds == Holds::kSomeSettings ? restated : server.flags);
    }
  }
  if (!server.engine) return false;
  std::erase_if(server.flags, [](const Flag& flag) { return flag.value == "null"; });
  std::erase_if(restated,
                [](const Flag& flag) { return flag.value == "null" || !is_worth_restating(flag); });
  server.flags.insert(server.flags.begin(), restated.begin(), restated.end());
  into.all.push_back(std::move(server));
  into.notes += notes;
  return true;
}

}  // namespace moesim::detail
