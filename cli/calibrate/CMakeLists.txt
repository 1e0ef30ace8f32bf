# One file to copy to a GPU node: all but the C library and cuBLASLt is linked statically.
add_executable(moesim-calibrate main.cpp ../command.cpp ../signals.cpp formatting.cpp)
moesim_defaults(moesim-calibrate)
set_source_files_properties(formatting.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "-O0;$<$<CXX_COMPILER_ID:GNU>:-fkeep-inline-functions>")

# An archive named here comes before the shared library of the same name, which is then not needed.
target_link_libraries(moesim-calibrate PRIVATE moesim::kernels moesim::models moesim::core)
foreach(name boost_program_options csv z)
  find_library(${name}_ARCHIVE lib${name}.a)
  if(${name}_ARCHIVE)
    target_link_libraries(moesim-calibrate PRIVATE ${${name}_ARCHIVE})
  endif()
endforeach()
target_link_libraries(moesim-calibrate PRIVATE Boost::program_options)
target_link_options(moesim-calibrate PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed)
