DOCUMENTATION = r"""
module: store_models
short_description: Bring models into the controller's store
description:
  - Fetches the models of C(llamaherd_models) that the store lacks, and converts those that are not GGUF.
  - It has two steps, so that llama.cpp can be built during the downloads.
options:
  step:
    description: Which half to do.
    type: str
    required: true
    choices:
      start: Check the models, and start their downloads in the background.
      finish: Wait for the downloads, then convert and store the models.
  pull:
    description:
      - Entries as in C(llamaherd_models), to fetch in place of that list.
        These are fetched again if their source has changed or their files are damaged.
    type: list
    elements: dict
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Fetch the listed models
  llamaherd.cluster.store_models:
    step: "{{ item }}"
  loop: [start, finish]
  run_once: true
"""

RETURN = r"""
pulled:
  description: Each model's C(name), its C(source) without secrets, and whether it is C(fetched) now.
  returned: success
  type: list
  elements: dict
converts:
  description: Whether a model has to be converted.
  returned: success
  type: bool
lacks_quantizer:
  description: Whether that needs a build of llama.cpp which no host has yet.
  returned: success
  type: bool
"""
