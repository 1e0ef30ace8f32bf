#include <cstdint>
#include <cstdlib>

#include "core/error.hpp"
#include "tests/fuzz/readers.hpp"

// libFuzzer's entry point; see scripts/fuzz.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* reader = std::getenv("MOESIM_READER");
  moesim::ensure(reader != nullptr, "MOESIM_READER is not set");
  moesim::feed_reader(reader, {reinterpret_cast<const char*>(data), size});
  return 0;
}
