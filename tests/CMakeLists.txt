find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(moesim_test_support STATIC ${support_sources})
target_link_libraries(moesim_test_support PUBLIC moesim::core GTest::gmock)
set_source_files_properties(
  support/files.cpp PROPERTIES COMPILE_DEFINITIONS
  "MOESIM_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";MOESIM_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")
moesim_defaults(moesim_test_support)

# One program for each folder: build/test-core and so on.
foreach(folder core models hardware workloads sim calibration kernels planning reports cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(test-${folder} ${sources})
  target_link_libraries(test-${folder} PRIVATE moesim_test_support GTest::gmock_main
                                               $<TARGET_NAME_IF_EXISTS:moesim::${folder}>)
  moesim_defaults(test-${folder})
  # The tests spend their time in the libraries; unoptimised, they build in half the time.
  target_compile_options(test-${folder} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  add_test(NAME ${folder} COMMAND test-${folder} --gtest_brief=1)
endforeach()
if(TARGET test-cli)
  add_dependencies(test-cli moesim)
endif()
if(TARGET test-kernels)
  add_dependencies(test-kernels moesim moesim-calibrate)
  target_compile_options(test-kernels PRIVATE -O1)  # its model of a GPU does the arithmetic
endif()
add_dependencies(test-reports moesim)

# Scripts that drive moesim with a browser, Slurm or CMake. One whose tools are missing is skipped.
file(GLOB scripts CONFIGURE_DEPENDS system/*.sh)
list(FILTER scripts EXCLUDE REGEX "common.sh$")
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  add_test(NAME ${name} COMMAND ${script} ${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endforeach()
