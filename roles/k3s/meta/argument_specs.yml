---
argument_specs:
  main:
    short_description: A k3s cluster on every host that can run it
    options:
      k3s_enabled:
        description: >-
          Whether this host runs k3s; false on the server means no k3s at all. Unset, it is true, except for one host
          alone, in a container, and on a host that faces the internet. False does not uninstall.
        type: bool
      k3s_version:
        description: An exact release. A change upgrades the cluster, by at most one minor version.
        type: str
        default: v1.35.7+k3s1
      k3s_mirror:
        description: A URL, or a folder on the control machine, that holds VERSION/FILE for the release's files.
        type: str
        default: https://github.com/k3s-io/k3s/releases/download
      k3s_preload_images:
        description: Hand k3s's own images to the hosts, so that they need no registry.
        type: bool
        default: true
      k3s_reboot:
        description: Consent to rebooting a Raspberry Pi to turn on its memory cgroup.
        type: bool
        default: false
      k3s_wait_seconds:
        description: How long a node, an add-on or a pod may take to start.
        type: int
        default: 300
      k3s_server_config:
        description: More keys for the config.yaml of every server.
        type: dict
        default: {}
      k3s_node_config:
        description: More keys for the config.yaml of this host, whether server or agent.
        type: dict
        default: {}
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
