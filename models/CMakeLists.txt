moesim_library(models PUBLIC moesim::core PRIVATE Boost::headers)
moesim_embed(moesim_models builtin_models catalog/*.json)
moesim_embed(moesim_models builtin_recorded_routing routing/recorded/*.json)

find_package(hwy CONFIG REQUIRED)
target_link_libraries(moesim_models PRIVATE hwy::hwy)
# It includes itself, once for each instruction set.
set_source_files_properties(routing/draw_vector.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# moesim-calibrate links this without the router, and so without Highway.
set_source_files_properties(routing/health.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
