---
argument_specs:
  main:
    short_description: Check the inventory and every host before anything changes, and describe the cluster
    options:
      llamaherd_ask_become_pass:
        description: Have the llamaherd command ask for the sudo password, as -K does.
        type: bool
        default: false
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
      llamaherd_models: *shared
