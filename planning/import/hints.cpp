#include "planning/import/hints.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <cctype>

#include "calibration/importers/measurements.hpp"

namespace moesim::detail {
namespace {

constexpr auto kBeforeVersions =
    std::to_array<std::pair<Engine, std::string_view>>({{Engine::kVllm, "llm engine ("},
                                                        {Engine::kVllm, "vllm api server version "},
                                                        {Engine::kVllm, "vllm-openai:"},
                                                        {Engine::kVllm, "vllm=="},
                                                        {Engine::kVllm, "vllm "},
                                                        {Engine::kSglang, "sglang:"},
                                                        {Engine::kSglang, "sglang[all]=="},
                                                        {Engine::kSglang, "sglang=="},
                                                        {Engine::kSglang, "sglang "},
                                                        {Engine::kTrtllm, "llm version: "},
                                                        {Engine::kTrtllm, "tensorrt-llm/release:"},
                                                        {Engine::kTrtllm, "trtllm "},
                                                        {Engine::kAtom, "atom "}});

// Three numbers, with any "rc2" or ".post1".
std::string leading_version(std::string_view text) {
  if (text.starts_with('v')) text.remove_prefix(1);
  text = text.substr(0, text.find_first_not_of("0123456789.rcpost"));
  while (!text.empty() && std::isdigit(static_cast<unsigned char>(text.back())) == 0)
    text.remove_suffix(1);
  return std::string(text.find_first_of("01") == 0 && std::ranges::count(text, '.') >= 2 ? text
                                                                                         : "");
}

}  // namespace

std::string version_in(std::string_view notes, Engine engine) {
  const std::string text = boost::to_lower_copy(std::string(notes));
  for (const auto& [of, before] : kBeforeVersions) {
    for (std::size_t at = text.find(before); of == engine && at != std::string::npos;
         at = text.find(before, at + 1)) {
      if (std::string version = leading_version(std::string_view(text).substr(at + before.size()));
          !version.empty())
        return version;
    }
  }
  return {};
}

// As the driver names a GPU, or Slurm's --gres does.
std::string node_in(std::string_view notes) {
  constexpr std::size_t kNameLetters = 24;
  for (const std::string_view before :
       {"NVIDIA ", "NVIDIA_", "NVIDIA-", "Instinct ", "Instinct_", "gres=gpu:"}) {
    for (std::size_t at = notes.find(before); at != std::string_view::npos;
         at = notes.find(before, at + 1)) {
      std::string name(notes.substr(at + before.size(), kNameLetters));
      std::ranges::replace(name, '_', ' ');
      const std::string gpu = gpu_name_of(name.substr(0, name.find('\n')));
      for (const std::string_view node : node_catalog().names()) {
        if (node_catalog().load<Node>(node).gpu.name == gpu) return std::string(node);
      }
    }
  }
  return {};
}

}  // namespace moesim::detail
