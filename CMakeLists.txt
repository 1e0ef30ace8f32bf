cmake_minimum_required(VERSION 3.22)
if(SKBUILD AND NOT CMAKE_CXX_COMPILER) # pip sets CXX to Python's own compiler, installed or not
  string(REGEX MATCH "[^ ]+" compiler "$ENV{CXX} c++")
  find_program(MOESIM_COMPILER ${compiler})
  if(NOT MOESIM_COMPILER)
    message(FATAL_ERROR "moesim needs a C++ compiler, and ${compiler} is missing. "
                        "On Debian or Ubuntu:\n  sudo apt install g++")
  endif()
endif()
project(moesim VERSION 0.1.0 LANGUAGES C CXX)

include(CMakeDependentOption)
option(MOESIM_PROGRAMS "Build and install the programs" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(MOESIM_CALIBRATE "Build moesim-calibrate" ON "MOESIM_PROGRAMS;NOT SKBUILD" OFF)
cmake_dependent_option(MOESIM_TESTS "Build the tests and benchmarks" ON MOESIM_CALIBRATE OFF)
option(MOESIM_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/packages.cmake)
include(cmake/targets.cmake)

find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS program_options)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

# Each folder includes only from the folders before it.
set(moesim_libraries core models hardware workloads sim calibration planning reports)
foreach(folder IN LISTS moesim_libraries)
  add_subdirectory(${folder})
endforeach()

if(MOESIM_CALIBRATE)
  add_subdirectory(calibration/kernels)
endif()
if(MOESIM_PROGRAMS)
  add_subdirectory(cli)
endif()

if(SKBUILD) # pip is building the Python package
  add_subdirectory(python)
elseif(MOESIM_PROGRAMS)
  include(cmake/install.cmake)
endif()

if(MOESIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()
