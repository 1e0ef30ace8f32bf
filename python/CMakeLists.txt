# The compiled parts of the Python package. pip builds this, as pyproject.toml says.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS core.cpp)
target_link_libraries(_core PRIVATE moesim_commands)
target_compile_definitions(_core PRIVATE MOESIM_VERSION="${PROJECT_VERSION}")
# Another module of the same process may hold other versions of fmt or nlohmann/json.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
moesim_defaults(_core)

install(TARGETS _core DESTINATION moesim)
install(TARGETS moesim DESTINATION moesim/bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/scenarios DESTINATION moesim)
