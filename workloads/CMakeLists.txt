moesim_library(workloads PUBLIC moesim::core PRIVATE Boost::headers)
# GCC 12 warns falsely inside the date library's parser once it is inlined.
target_compile_options(moesim_workloads PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
