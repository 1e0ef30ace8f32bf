moesim_library(models PUBLIC moesim::core)
moesim_embed(moesim_models builtin_models catalog/*.json)
