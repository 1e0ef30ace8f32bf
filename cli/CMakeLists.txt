# The commands, which the program and the Python module both run.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(moesim_commands STATIC ${sources})
set_target_properties(moesim_commands PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(moesim_commands PUBLIC moesim::reports PRIVATE Boost::program_options)
moesim_defaults(moesim_commands)

add_executable(moesim main.cpp)
target_link_libraries(moesim PRIVATE moesim_commands)
target_compile_definitions(moesim PRIVATE MOESIM_VERSION="${PROJECT_VERSION}")
moesim_defaults(moesim)

if(MOESIM_CALIBRATE)
  add_subdirectory(calibrate)
endif()
