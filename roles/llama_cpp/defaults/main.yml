---
llama_cpp_source: ""
llama_cpp_source_sha256: ""
llama_cpp_git_url: https://github.com/ggml-org/llama.cpp
llama_cpp_backend: auto
llama_cpp_exclude_gpus: []
llama_cpp_gpu_reserve_gib: 0
llama_cpp_install_driver: false
llama_cpp_cmake_options: {}
llama_cpp_worker_only: false
llama_cpp_conda_channel: conda-forge
llama_cpp_cache_gib: 4
llama_cpp_recheck: false
