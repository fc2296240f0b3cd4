# Included by llama.cpp's project(), so that its source stays as it is.

# Most of the compile is JSON, HTTP and template code that inference never waits for.
add_compile_options("$<$<IN_LIST:$<TARGET_PROPERTY:NAME>,llama-common;cpp-httplib;server-context;llama-server-impl;llama-cli-impl;llama-completion-impl;llama-bench-impl;llama-perplexity-impl>:-O1>")

# gcc's _tile_loadconfig claims to read 8 of its 64 bytes, so the stores that fill the rest are dropped as dead.
if(LLAMAHERD_KEEP_TILE_CONFIG)
    add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-tree-dse;-fno-dse>")
endif()
