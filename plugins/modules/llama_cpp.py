DOCUMENTATION = r"""
module: llama_cpp
short_description: Build llama.cpp and install it on the nodes
description:
  - Compiles once for each class of node, keeps the result in the controller's store, installs it in each node's data
    folder, and checks each device. It reads the C(llama_cpp_*) variables.
  - It warns on every run about a GPU that is left out.
  - The role C(llamaherd.cluster.llama_cpp) installs the compilers first.
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Build and install llama.cpp
  llamaherd.cluster.llama_cpp:
  run_once: true
"""

RETURN = r"""
updated:
  description: The nodes whose llama.cpp has changed. In check mode, those that would be worked on.
  returned: success
  type: list
  elements: str
built:
  description: What this run has compiled, by build.
  returned: success
  type: dict
"""
