---
argument_specs:
  main:
    short_description: Export the controller's store, read-only, to the inventory's hosts
    description: Exports nothing unless preflight chose NFS for some host. The store is llamaherd_store_dir.
    options:
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
