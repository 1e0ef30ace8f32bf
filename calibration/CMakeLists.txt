find_package(Eigen3 3.4 REQUIRED NO_MODULE)

add_subdirectory(kernels)
moesim_library(calibration EXCLUDE "/calibration/kernels/"
               PUBLIC moesim::hardware $<TARGET_NAME_IF_EXISTS:moesim::sim>
               PRIVATE Eigen3::Eigen)
