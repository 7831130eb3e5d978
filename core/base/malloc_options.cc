// jemalloc settings for the programs that link it. The MALLOC_CONF environment variable overrides
// them.
//
// By default jemalloc does not split a large free extent for a small request, so each batch of
// offers would fault in new pages instead of reusing those that the previous batch freed. The
// background thread returns memory to the OS while the server is idle.
// NOLINTNEXTLINE(*-non-const-global-variables): required by jemalloc's declaration.
const char* malloc_conf =
    "lg_extent_max_active_fit:16,background_thread:true,max_background_threads:1";
