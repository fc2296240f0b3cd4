DOCUMENTATION = r"""
module: forget_models
short_description: Delete models from the store and the hosts
description:
  - Deletes their files from the controller's store, and each host's copies. Files that another model shares stay.
  - It refuses while one of them is served, or while a job runs.
options:
  source_keys:
    description:
      - The models, each by the name of its record in the store, which is C(models/KEY.json). Unknown keys are ignored.
    type: list
    elements: str
    required: true
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Delete a model
  llamaherd.cluster.forget_models:
    source_keys: [3f9c2a7be41d06c8]
  run_once: true
"""
