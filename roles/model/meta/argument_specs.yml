---
argument_specs:
  main:
    short_description: Check the models in llamaherd_models and start their downloads
    options:
      model_pip_options:
        description: >-
          Extra arguments for the pip command that installs llama.cpp's converter, such as an index that has a
          CPU build of torch. Only a repository without GGUF files needs the converter.
        type: list
        elements: str
        default: []
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
      llamaherd_models: *shared
