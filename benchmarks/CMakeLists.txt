# Built only on request: scripts/build moesim-benchmarks
find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(moesim-benchmarks ${sources})
target_link_libraries(moesim-benchmarks PRIVATE moesim::planning benchmark::benchmark_main)
target_compile_definitions(moesim-benchmarks PRIVATE MOESIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
moesim_defaults(moesim-benchmarks)
