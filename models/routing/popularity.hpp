// How popular each expert is, from a routing source.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/random.hpp"
#include "models/model.hpp"
#include "models/routing/recordings.hpp"
#include "models/routing/settings.hpp"

namespace moesim {

// What a routing source says of the experts.
struct Popularity {
  // For each domain, the share of tokens that choose each expert: a layer's shares sum to k.
  std::vector<ExpertLoad> shares;
  std::shared_ptr<const TokenTrace> trace;
};

Popularity load_popularity(const RoutingSettings& routing, const Model& model,
                           const std::vector<std::string>& domains, Seed seed, Warnings& warnings);

// Scales loads to sum to k, with none above what one token in every token can give.
std::vector<double> as_shares(std::vector<double> loads, int top_k);

// The rows of a per-layer file that belong to MoE layers, whether or not it lists dense ones.
template <class Rows>
Rows moe_rows(const Rows& rows, const Model& model) {
  if (rows.size() != model.layers.size()) return rows;
  Rows kept;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (model.layers[i].moe) kept.push_back(rows[i]);
  }
  return kept;
}

// A counts file as shares, with one row for each of the model's MoE layers.
ExpertLoad read_shares(const Path& file, const Model& model, Warnings& warnings);

}  // namespace moesim
