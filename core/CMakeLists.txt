moesim_library(core PUBLIC fmt::fmt nlohmann_json::nlohmann_json)
