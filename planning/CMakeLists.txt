find_package(yaml-cpp REQUIRED)

moesim_library(planning PUBLIC moesim::sim PRIVATE moesim::calibration Boost::headers yaml-cpp)

# What stands behind the deprecated headers of the search.
file(GLOB deprecated_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/compat/planning/search/*.cpp)
target_sources(moesim_planning PRIVATE ${deprecated_sources})
set_source_files_properties(${deprecated_sources} PROPERTIES UNITY_GROUP compat)
