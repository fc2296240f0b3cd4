DOCUMENTATION = r"""
module: gpu_plan
short_description: Work out how Kubernetes offers each node's NVIDIA GPUs
description:
  - Decides from the hosts' facts and C(nvidia_device_plugin_time_slices). It changes nothing.
options:
  toolkit_only:
    description: Do not ask Kubernetes, which may not run yet. RV(server) and RV(labels) are then empty.
    type: bool
    default: false
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Find the GPU hosts that lack the container toolkit
  llamaherd.cluster.gpu_plan:
    toolkit_only: true
  run_once: true
  register: gpus
"""

RETURN = r"""
without_toolkit:
  description: The GPU hosts that lack NVIDIA's container toolkit.
  returned: success
  type: list
  elements: str
objects:
  description: The device plugin's objects, for M(llamaherd.cluster.k3s_objects).
  returned: success
  type: list
  elements: dict
server:
  description: The host on which to run C(kubectl), or null.
  returned: success
  type: str
labels:
  description: The arguments of C(kubectl label) for each node whose labels must change.
  returned: success
  type: dict
problems:
  description: Why some hosts' GPUs cannot be offered.
  returned: success
  type: list
  elements: str
"""
