// Context parallelism inside a tensor-parallel group, as in vLLM's decode context parallelism and
// SGLang's attention context parallelism.
#include "models/attention/kind.hpp"

namespace moesim::detail {
namespace {

// Null unless the operator reads the cache for decoded tokens.
const AttentionShape* cache_reader(const Operator& op) {
  if (const auto* dense = std::get_if<op::DecodeAttention>(&op.kind)) return &dense->shape;
  if (const auto* sparse = std::get_if<op::SparseAttention>(&op.kind)) return &sparse->shape;
  return nullptr;
}

}  // namespace

// A GPU keeps what one of tp / cp GPUs would, for one token in cp, and runs all those heads'
// queries over it. Dense attention on a prompt gathers the KV first, and then runs as without cp.
AttentionLayer attention_of(const Model& model, const Layer& layer, int tp, int cp) {
  AttentionLayer own = attention_of(model, layer, tp);
  if (cp == 1 || own.cache.window > 0 || own.cache.per_token == Bytes{}) return own;
  const AttentionLayer wide = attention_of(model, layer, tp / cp);
  std::erase_if(own.operators, cache_reader);
  own.cache.per_token = wide.cache.per_token / cp;
  for (Operator each : wide.operators) {
    const AttentionShape* shape = cache_reader(each);
    if (shape == nullptr) continue;
    const double values = shape->heads * (shape->qk_dim + shape->value_dim) / 2.0;
    each.context_shards = cp;
    own.operators.push_back(each);
    // A gather of the queries, one of the softmax's sums, and a reduce-scatter.
    own.operators.push_back(
        {.kind = op::ContextExchange{values * bytes_of(Dtype::kBf16), wide.cache.per_token},
         .group = Group::kContextParallel,
         .launches = 3});
  }
  return own;
}

}  // namespace moesim::detail
