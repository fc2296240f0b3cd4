---
argument_specs:
  main:
    short_description: System packages and the service's user
    options:
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
