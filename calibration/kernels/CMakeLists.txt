find_library(OPENBLAS_LIBRARY NAMES libopenblas.a openblas REQUIRED)
find_package(Threads REQUIRED)

option(MOESIM_CUDA "Build the GPU kernels, if nvcc 12 or later is found" ON)
if(MOESIM_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()

if(MOESIM_CUDA AND TARGET CUDA::cublasLt AND CUDAToolkit_NVCC_EXECUTABLE)
  moesim_library(kernels EXCLUDE "/cuda/absent" PUBLIC moesim::sim
                 PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  # cuBLASLt is loaded when it is needed, from here if the system has none.
  get_target_property(blas_file CUDA::cublasLt IMPORTED_LOCATION)
  cmake_path(GET blas_file PARENT_PATH blas_folder)
  target_compile_definitions(moesim_kernels PRIVATE MOESIM_CUDA_LIBRARIES="${blas_folder}")
  # nvcc is called directly, since CMake before 3.26 knows neither sm_90a nor its C++20. The PTX
  # is for the driver to compile on later GPUs.
  set(targets -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND targets -gencode=arch=compute_100,code=sm_100
                        -gencode=arch=compute_100,code=compute_100)
  endif()
  add_custom_command(
    OUTPUT launch.o
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O2 ${targets} -Xcompiler=-fPIC
            $<$<BOOL:${MOESIM_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>
            -I${PROJECT_SOURCE_DIR} -MD -MF launch.d -MT ${CMAKE_CURRENT_BINARY_DIR}/launch.o
            -c ${CMAKE_CURRENT_SOURCE_DIR}/cuda/launch.cu -o launch.o
    DEPENDS cuda/launch.cu
    DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/launch.d
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(moesim_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/launch.o)
else()
  message(STATUS "Without CUDA, moesim-calibrate measures only the CPU")
  moesim_library(kernels EXCLUDE "/kernels/cuda/" PUBLIC moesim::sim)
  target_sources(moesim_kernels PRIVATE cuda/absent.cpp)
endif()
target_link_libraries(moesim_kernels PRIVATE ${OPENBLAS_LIBRARY} Threads::Threads)
target_compile_options(moesim_kernels PRIVATE -ftree-vectorize)
