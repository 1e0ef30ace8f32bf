#include "reports/model_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "models/attention/kind.hpp"
#include "models/sizes.hpp"

namespace moesim {
namespace {

std::string parameter_text(std::int64_t count) {
  if (count >= 1e12) return fmt::format("{:.3f}T", count / 1e12);
  return count >= 1e9 ? fmt::format("{:.2f}B", count / 1e9) : fmt::format("{:.1f}M", count / 1e6);
}

// Such as "int4 (groups of 128, w4a8)". The dtype's usual group and activations go unsaid.
std::string weight_format_text(WeightFormat format) {
  std::vector<std::string> notes;
  if (format.block_scaled) notes.emplace_back("block");
  if (format.group_size > 0) notes.push_back(fmt::format("groups of {}", format.group_size));
  if (format.group_size == WeightFormat::kWholeRow) notes.emplace_back("by row");
  if (format.activation_bits > 0) {
    notes.push_back(fmt::format("w{}a{}", weight_bits(format.dtype), format.activation_bits));
  }
  const std::string name(name_of(kDtypes, format.dtype));
  return notes.empty() ? name : fmt::format("{} ({})", name, fmt::join(notes, ", "));
}

std::string stored_weights_text(const Model& model) {
  const Precision& precision = model.precision;
  std::string text = fmt::format("{:.1f} GB: attention {}", in_gb(weight_bytes(model)),
                                 weight_format_text(precision.attention));
  if (precision.attention_output) {
    text += ", its output " + weight_format_text(*precision.attention_output);
  }
  if (model.dense_width + model.experts.shared_width > 0) {
    text += ", dense FFNs " + weight_format_text(precision.dense);
  }
  if (model.experts.count > 0) text += ", experts " + weight_format_text(precision.experts);
  if (precision.size_factor != 1) {
    text += fmt::format("; {:+.2f}% for parts stored otherwise", 100 * (precision.size_factor - 1));
  }
  if (model.vision_tower_parameters > 0) {
    text += fmt::format("; and a vision tower of {} parameters",
                        parameter_text(static_cast<std::int64_t>(model.vision_tower_parameters)));
  }
  return text;
}

std::string heads_text(const Attention& attention) {
  return attention.latent() ? fmt::format("{} heads on a latent of {} + {}", attention.heads,
                                          attention.kv_rank, attention.rope_dim)
                            : fmt::format("{} heads of {}, {} KV heads", attention.heads,
                                          attention.head_dim, attention.kv_heads);
}

std::string attention_shape_text(const Model& model) {
  const Attention& attention = model.attention;
  std::string text = heads_text(attention);
  for (const auto* kind : detail::attention_kinds()) {
    const int layers = detail::count_layers(model, *kind);
    if (layers > 0) text += fmt::format("; {} {} layers", layers, kind->name);
  }
  if (attention.window > 0) text += fmt::format("; window {}", attention.window);
  if (model.local_attention) text += ", with " + heads_text(*model.local_attention);
  if (model.indexer.heads > 0) text += fmt::format("; top {} by an indexer", model.indexer.top_k);
  return text;
}

std::string expert_shape_text(const Model& model) {
  const Experts& experts = model.experts;
  if (experts.count == 0) return "none";
  std::string text =
      fmt::format("top {} of {}, width {}", experts.top_k, experts.count, experts.width);
  if (!model.gated_ffns) text += ", ungated";
  if (experts.latent > 0) text += fmt::format(", on a latent of {}", experts.latent);
  if (experts.groups > 1) {
    text += fmt::format(", from {} of {} groups", experts.groups_per_token, experts.groups);
  }
  if (experts.shared_width > 0) text += fmt::format("; shared width {}", experts.shared_width);
  return text;
}

std::string cache_sizes_text(const Model& model) {
  const CacheSizes cache = cache_sizes(model, Dtype::kBf16);
  std::string text = fmt::format("{} bytes a token in 16 bits", cache.per_token.value);
  if (cache.per_token_beyond_window < cache.per_token) {
    text += fmt::format(", {} beyond the window", cache.per_token_beyond_window.value);
  }
  if (cache.fixed_state > Bytes{}) {
    text += fmt::format(", and {:.1f} MB a request", cache.fixed_state.value / 1e6);
  }
  if (const Dtype kv = model.precision.kv; weight_bits(kv) < 16) {
    text += fmt::format("; the checkpoint asks for {}, {} bytes a token", name_of(kDtypes, kv),
                        cache_sizes(model, kv).per_token.value);
  }
  return text;
}

}  // namespace

std::string model_text(const Model& model) {
  const ParameterCounts counts = count_parameters(model);
  if (model.vision) {
    const ConvWork whole = whole_blocks(*model.vision);
    return fmt::format(
        "{}\n  Parameters  {} in all, {} active for an image\n"
        "  MoE blocks  {}, with {:.0f} parameters; {:.2f} GFLOPs an image, or {:.2f} with every "
        "expert\n",
        model.name, parameter_text(counts.total), parameter_text(counts.active),
        model.layers.size(), whole.parameters, 2e-9 * active_blocks(*model.vision).macs,
        2e-9 * whole.macs);
  }
  return fmt::format(
      "{}\n"
      "  Parameters  {} in all, {} active for a token ({:.2f}%)\n"
      "  Weights     {}\n"
      "  KV cache    {}\n"
      "  Layers      {} of hidden size {}, {} with experts\n"
      "  Attention   {}\n"
      "  Experts     {}\n"
      "  Context     {} tokens, from a vocabulary of {}\n",
      model.name, parameter_text(counts.total), parameter_text(counts.active),
      100.0 * counts.active / counts.total, stored_weights_text(model), cache_sizes_text(model),
      model.layers.size(), model.hidden, model.moe_layers(), attention_shape_text(model),
      expert_shape_text(model), model.max_context, model.vocabulary);
}

std::string model_json(Model model) {
  ParameterCounts counts = count_parameters(model);
  const CacheSizes cache = cache_sizes(model, Dtype::kBf16);
  return fields_text([&](Fields& fields) {
    const auto whole = [&](std::string_view name, double value) {
      auto rounded = static_cast<std::int64_t>(value);
      fields.integer({name, {}}, rounded);
    };
    whole("format_version", 1);
    fields.text({"name", {}}, model.name);
    fields.group({"parameters", {}}, [&](Fields& parameters) {
      parameters.integer({"total", {}}, counts.total);
      parameters.integer({"active", {}}, counts.active);
      parameters.integer({"per_expert", {}}, counts.per_expert);
    });
    whole("weight_bytes", weight_bytes(model).value);
    whole("kv_bytes_per_token", cache.per_token.value);
    whole("kv_bytes_per_token_beyond_window", cache.per_token_beyond_window.value);
    whole("fixed_state_bytes_per_request", cache.fixed_state.value);
    if (model.vision) {
      whole("block_parameters", whole_blocks(*model.vision).parameters);
      whole("block_flops_per_image", 2 * active_blocks(*model.vision).macs);
    }
    fields.object({"model", {}}, model);
  });
}

}  // namespace moesim
