moesim_library(models PUBLIC moesim::core PRIVATE Boost::headers)
moesim_embed(moesim_models builtin_models catalog/*.json)
