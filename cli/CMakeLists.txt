file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(moesim ${sources})
target_link_libraries(moesim PRIVATE moesim::reports Boost::program_options)
target_compile_definitions(moesim PRIVATE MOESIM_VERSION="${PROJECT_VERSION}")
moesim_defaults(moesim)

add_subdirectory(calibrate)
