find_package(Eigen3 3.4 REQUIRED NO_MODULE)

moesim_library(calibration PUBLIC moesim::hardware $<TARGET_NAME_IF_EXISTS:moesim::sim>
               PRIVATE Eigen3::Eigen)
