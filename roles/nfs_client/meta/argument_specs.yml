---
argument_specs:
  main:
    short_description: Mount the controller's store
    description: Acts on the hosts for which preflight chose NFS. The mount point is llamaherd_mount_dir.
    options:
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
      llamaherd_mount_dir: *shared
