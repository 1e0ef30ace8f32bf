#include "models/model.hpp"

#include <algorithm>

namespace moesim {

int Model::moe_layers() const {
  return static_cast<int>(
      std::count_if(layers.begin(), layers.end(), [](const Layer& layer) { return layer.moe; }));
}

}  // namespace moesim
