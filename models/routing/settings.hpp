// The scenario's "routing": where popularity comes from, and what changes a token's choice.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fields.hpp"

namespace moesim {

enum class RoutingSource { kUniform, kSynthetic, kCounts, kTokens };

// How much a request's tokens resemble each other. The defaults are an assumption, between what
// public traces of Mixtral, DeepSeek-V2-Lite and OLMoE give.
struct Locality {
  double reuse = 0.2;
  double stickiness = 0.3;
  double favourites = 2;
  std::optional<int> favourite_tokens;

  bool operator==(const Locality&) const = default;
};

struct DomainCounts {
  std::string name;
  Path file;
};

struct Narrowing {
  int tokens = 64;
  double start = 0.5;
  double end = 1.5;
};

struct SoftSelection {
  double margin = 0.1;
  double probability = 0.5;
};

struct HealthWeights {
  double balance = 0.01;
  double z = 0.001;
  double entropy = 0;
};

// The experts' loads in some of the layers, from the hottest to the coldest. See load_curves.hpp.
struct LoadCurve {
  std::vector<double> loads;
};

// The scenario's "routing".
struct RoutingSettings {
  RoutingSource source = RoutingSource::kSynthetic;
  Path file;
  std::vector<DomainCounts> domains;
  std::optional<double> load_cv;
  double layer_spread = 0.25;
  double cold_tail = 0;
  double domain_correlation = 0;
  Locality locality;

  double temperature = 1;
  double noise = 0;
  std::optional<Narrowing> narrowing;
  std::optional<SoftSelection> soft_selection;
  std::optional<int> progressive_sparsity_steps;
  HealthWeights health_weights;
  std::vector<LoadCurve> load_curves = {};  // in place of `layer_spread` and `cold_tail`

  bool has_locality() const {
    return source == RoutingSource::kSynthetic || source == RoutingSource::kCounts;
  }
};

void describe(Fields& fields, RoutingSettings& routing);

// Lets a source's name, or a file of settings such as `moesim fit` writes, stand for the object or
// for its "base".
void expand_routing(Json& value, Place& place);

// The Temperament::sharpness of a token that takes the top k of logits / temperature + noise. Its
// logits already hold Gumbel noise of scale 1; the sum of the two is taken to be Gumbel, with the
// same variance.
double sharpness_under_noise(double temperature, double noise);

// For a model whose routing nobody recorded: a curve through seven that were, from 0.15 (Mixtral,
// 8 experts) and 0.55 (Granite, 32) to between 0.8 and 1.1 (128 and more). See docs/routing.md.
double typical_load_cv(int experts, int top_k);
// When every token takes the same k experts.
double greatest_load_cv(int experts, int top_k);

}  // namespace moesim
