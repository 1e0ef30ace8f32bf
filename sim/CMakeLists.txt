moesim_library(sim PUBLIC moesim::hardware moesim::workloads)
