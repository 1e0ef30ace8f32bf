moesim_library(workloads PUBLIC moesim::core PRIVATE Boost::headers)
