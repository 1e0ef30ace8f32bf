#include <gtest/gtest.h>

#include "tests/fuzz/readers.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

// The samples are made up, timings included. A file named bad-* once broke its reader, and must now
// be refused. The others must be read.
TEST(Samples, AreReadOrRefused) {
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(source_path("tests/fuzz/samples"))) {
    if (entry.is_directory()) continue;
    const Path& file = entry.path();
    EXPECT_EQ(feed_reader(file.parent_path().filename().string(), read_file(file)),
              !file.filename().string().starts_with("bad-"))
        << file;
  }
}

}  // namespace
}  // namespace moesim
