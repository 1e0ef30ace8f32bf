# One file to copy to a GPU node: all but the C library is linked statically.
add_executable(moesim-calibrate main.cpp ../command.cpp ../progress.cpp ../signals.cpp
               ../terminal.cpp formatting.cpp old_glibc.cpp vector_targets.cpp)
moesim_defaults(moesim-calibrate)
# CMake pads a run path with empty entries, and each of those means the working folder.
set_target_properties(moesim-calibrate PROPERTIES SKIP_BUILD_RPATH ON)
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
target_link_options(moesim-calibrate PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed
                    LINKER:--wrap=arc4random,--wrap=hypot,--wrap=hypotf,--wrap=_dl_find_object)
