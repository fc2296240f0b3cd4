---
argument_specs:
  main:
    short_description: Build llama.cpp once per class of node, and install it on every node
    options:
      llama_cpp_source:
        description: >-
          Empty for the pinned revision. Otherwise a git ref, the URL of a tar archive, or the absolute path of a
          folder or tar archive on the control machine. It must be the same for all nodes.
        type: str
        default: ""
      llama_cpp_source_sha256:
        description: The checksum that an archive named by llama_cpp_source must have.
        type: str
        default: ""
      llama_cpp_git_url:
        description: The repository in which a git ref is looked up.
        type: str
        default: https://github.com/ggml-org/llama.cpp
      llama_cpp_backend:
        description: The back end for this host's GPUs. If one is named, a GPU that fails with it fails the run.
        type: str
        choices: [auto, cpu, cuda, vulkan]
        default: auto
      llama_cpp_exclude_gpus:
        description: GPUs to leave alone, each by PCI address, UUID or part of its name.
        type: list
        elements: str
        default: []
      llama_cpp_gpu_reserve_gib:
        description: Memory that plans leave free on each of this host's GPUs.
        type: float
        default: 0
      llama_cpp_install_driver:
        description: Install the distribution's driver for a GPU that has none.
        type: bool
        default: false
      llama_cpp_cmake_options:
        description: >-
          Extra CMake options, under the component they are for: worker, server, cpu, cuda or vulkan.
          Naming another of llama.cpp's back ends, such as hip or opencl, builds that too.
        type: dict
        default: {}
      llama_cpp_worker_only:
        description: This node never heads a model, so it does not get the server.
        type: bool
        default: false
      llama_cpp_conda_channel:
        description: Where private compilers, toolkits and Pythons come from. May be the URL of a conda-forge mirror.
        type: str
        default: conda-forge
      llama_cpp_cache_gib:
        description: >-
          How much the store may hold of builds and sources that no node needs any more. Before a new install, those
          unused for longest are removed.
        type: float
        default: 4
      llama_cpp_recheck:
        description: Check the devices again, and retry back ends that failed to build, although nothing has changed.
        type: bool
        default: false
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
