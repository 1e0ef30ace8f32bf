moesim_library(planning PUBLIC moesim::sim)
