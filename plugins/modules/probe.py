DOCUMENTATION = """
module: probe
short_description: Describe a host's processor, memory, disks, network, GPUs and tools
description: Sets the fact C(llamaherd_probe). It changes nothing and needs no root.
options:
  data_dir:
    description: The host's data folder, which need not exist.
    type: path
    required: true
  store_dir:
    description: The store, if this host is the controller.
    type: path
"""
