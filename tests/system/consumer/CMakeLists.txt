cmake_minimum_required(VERSION 3.22)
project(study CXX)

if(MOESIM_URL)
  include(FetchContent)
  FetchContent_Declare(moesim GIT_REPOSITORY ${MOESIM_URL} GIT_TAG main)
  FetchContent_MakeAvailable(moesim)
else()
  find_package(moesim 0.1 REQUIRED)
endif()

add_executable(study study.cpp)
target_link_libraries(study PRIVATE moesim::sim)
