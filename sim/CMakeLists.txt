moesim_library(sim PUBLIC moesim::hardware moesim::workloads PRIVATE Boost::headers)
moesim_embed(moesim_sim builtin_engine_releases catalog/*.json)
moesim_embed(moesim_sim builtin_evidence evidence/published.json)
# moesim-calibrate links this without the rest of the simulator.
set_source_files_properties(experts/overflow.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Its steps are a quarter quicker for it.
target_compile_options(moesim_sim PRIVATE $<$<CONFIG:Release>:-O3>)
