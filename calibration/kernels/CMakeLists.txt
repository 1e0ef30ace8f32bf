find_library(OPENBLAS_LIBRARY NAMES libopenblas.a openblas REQUIRED)
find_package(Threads REQUIRED)

moesim_library(kernels EXCLUDE "/kernels/cuda/" PUBLIC moesim::sim
               PRIVATE ${OPENBLAS_LIBRARY} Threads::Threads)
target_sources(moesim_kernels PRIVATE cuda/absent.cpp)
