find_package(Eigen3 3.4 REQUIRED NO_MODULE)

moesim_library(calibration EXCLUDE "/calibration/kernels/" PUBLIC moesim::sim PRIVATE Eigen3::Eigen)
