---
argument_specs:
  main:
    short_description: Settings that several roles share
    options:
      llamaherd_models:
        description: What to serve. Each entry has a name and a source, and may have context, users, extra_args, draft and plan.
        type: list
        elements: dict
        default:
          - name: starter
            source: starter
      llamaherd_store_dir:
        description: Where the controller keeps models, sources and finished builds.
        type: path
        default: /srv/llamaherd
      llamaherd_data_dir:
        description: Where each host keeps its builds, local copies, caches and state.
        type: path
        default: /var/lib/llamaherd
      llamaherd_mount_dir:
        description: Where a node mounts the store.
        type: path
        default: /mnt/llamaherd
      llamaherd_address:
        description: The IPv4 address that the other hosts reach this one on. Empty means that it is detected.
        type: str
        default: ""
      llamaherd_reserve_gib:
        description: System memory of this host that plans leave free, on top of what is already in use.
        type: float
        default: 0
      llamaherd_pause:
        description: For one run. Nodes to take out of service until they are resumed.
        type: list
        elements: str
        default: []
      llamaherd_resume:
        description: For one run. Paused nodes to take back.
        type: list
        elements: str
        default: []
      llamaherd_leave:
        description: For one run. Nodes to treat as deleted from the inventory, so that they can be reset.
        type: list
        elements: str
        default: []
      inference_mode:
        description: With rpc the models are served. With mpi, one of them answers a file of prompts.
        type: str
        choices: [rpc, mpi]
        default: rpc
      inference_runtime:
        description: What starts llama.cpp. The process runtime is for one machine, without root.
        type: str
        choices: [systemd, kubernetes, process]
        default: systemd
