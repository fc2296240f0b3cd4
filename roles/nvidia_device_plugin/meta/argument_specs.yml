---
argument_specs:
  main:
    short_description: NVIDIA GPUs for pods, shared by time slicing
    options:
      nvidia_device_plugin_enabled:
        description: Whether this host's NVIDIA GPUs are offered to pods.
        type: bool
        default: true
      nvidia_device_plugin_time_slices:
        description: How many pods may share each GPU of this host; 1 means no sharing. Slices add no memory.
        type: int
        default: 4
      nvidia_device_plugin_image:
        description: The plugin's image.
        type: str
        default: nvcr.io/nvidia/k8s-device-plugin:v0.20.0
      nvidia_device_plugin_toolkit_repo:
        description: Where the container toolkit's apt repository is. A Jetson takes the toolkit from JetPack.
        type: str
        default: https://nvidia.github.io/libnvidia-container
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
