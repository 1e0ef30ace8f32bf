find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(moesim_test_support STATIC ${support_sources})
target_link_libraries(moesim_test_support PUBLIC moesim::core GTest::gmock)
set_source_files_properties(
  support/files.cpp PROPERTIES COMPILE_DEFINITIONS
  "MOESIM_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";MOESIM_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")
moesim_defaults(moesim_test_support)

# One program for each folder: build/test-core and so on.
foreach(folder ${moesim_libraries} kernels)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test-${folder} ${sources})
  target_link_libraries(test-${folder} PRIVATE moesim_test_support GTest::gmock_main moesim::${folder})
  moesim_defaults(test-${folder})
  # The tests spend their time in the libraries. Unoptimised, and unchecked by UBSan, they build in
  # half the time.
  target_compile_options(test-${folder} PRIVATE -O0 -fno-sanitize=undefined)
  add_test(NAME ${folder} COMMAND test-${folder} --gtest_brief=1)
endforeach()
add_dependencies(test-kernels moesim moesim-calibrate)
target_compile_options(test-kernels PRIVATE -O1)  # its model of a GPU does the arithmetic
add_dependencies(test-planning moesim)
add_dependencies(test-reports moesim)

add_subdirectory(released)
add_test(NAME released COMMAND test-released --gtest_brief=1)

add_executable(test-samples fuzz/samples_test.cpp fuzz/readers.cpp)
target_link_libraries(test-samples PRIVATE moesim_test_support GTest::gmock_main moesim::calibration
                      moesim::planning)
moesim_defaults(test-samples)
add_test(NAME samples COMMAND test-samples --gtest_brief=1)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link") # as scripts/fuzz builds
  add_executable(moesim-fuzz fuzz/fuzzer.cpp fuzz/readers.cpp)
  target_link_libraries(moesim-fuzz PRIVATE moesim_test_support moesim::calibration moesim::planning
                        -fsanitize=fuzzer)
  moesim_defaults(moesim-fuzz)
endif()

# Scripts that drive moesim with a browser, Slurm or CMake. One whose tools are missing is skipped.
file(GLOB scripts CONFIGURE_DEPENDS system/*.sh)
list(FILTER scripts EXCLUDE REGEX "common.sh$")
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  add_test(NAME ${name} COMMAND ${script} ${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 LABELS system)
endforeach()

# The longest start first, even before ctest has timed them.
set_tests_properties(manual sim planning install python PROPERTIES COST 1000)
