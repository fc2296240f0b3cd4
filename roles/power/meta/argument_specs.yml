---
argument_specs:
  main:
    short_description: Cap the power of graphics cards, and choose a Jetson's power mode
    options:
      power_gpu_watts:
        description: >-
          The cap for each NVIDIA or AMD card that llama_cpp_exclude_gpus does not name, clamped to what the card
          allows. With 0, a card has the cap that it had before.
        type: int
        default: 0
      power_gpu_watts_by_card:
        description: Other caps for single cards, each by PCI address, UUID or part of its name.
        type: dict
        default: {}
      power_jetson_mode:
        description: >-
          A name in the Jetson's /etc/nvpmodel.conf, such as MAXN. If it is empty, the board has the mode that it had
          before. Other hosts ignore it.
        type: str
        default: ""
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
