find_package(ZLIB REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
moesim_library(core PUBLIC fmt::fmt nlohmann_json::nlohmann_json PRIVATE ZLIB::ZLIB ${CSV_LIBRARY})

find_package(TBB REQUIRED)
target_link_libraries(moesim_core PRIVATE TBB::tbb)
# moesim-calibrate links the rest without this, and so without TBB.
set_source_files_properties(parallel.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
