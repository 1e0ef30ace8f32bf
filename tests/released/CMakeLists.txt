# A program written against the headers of moesim 0.1.0. When it stops building or passing, mend the
# library or compat/, not the program. This folder is also a project of its own, which
# tests/system/install.sh builds against an install.
cmake_minimum_required(VERSION 3.22)
if(NOT TARGET moesim::reports)
  project(released CXX)
  find_package(moesim 0.1 REQUIRED)
  find_package(GTest REQUIRED)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(test-released ${sources})
target_link_libraries(test-released PRIVATE moesim::reports GTest::gtest_main)
if(COMMAND moesim_defaults)
  moesim_defaults(test-released)
endif()
target_compile_options(test-released PRIVATE -O0 -fno-sanitize=undefined -Wno-deprecated-declarations)
set_target_properties(test-released PROPERTIES UNITY_BUILD ON)
