moesim_library(
  reports
  PUBLIC moesim::models $<TARGET_NAME_IF_EXISTS:moesim::hardware> $<TARGET_NAME_IF_EXISTS:moesim::sim>
         $<TARGET_NAME_IF_EXISTS:moesim::calibration> $<TARGET_NAME_IF_EXISTS:moesim::planning>)
