DOCUMENTATION = r"""
module: inference
short_description: Plan, serve and benchmark the models
description:
  - Acts on the llama.cpp heads and workers of all hosts, for the models in C(llamaherd_models).
  - Serving needs llama.cpp, the stored models and M(llamaherd.cluster.node_program). It refuses what does not fit
    before it touches a service, and if a new plan fails to start, the old one is served again.
options:
  operation:
    description: What to do.
    type: str
    default: serve
    choices:
      check: Refuse what cannot be served. It changes nothing, and needs nothing installed.
      serve: Measure what has changed, start the best plan's units, and stop those that it replaces.
      pods: Move the services into pods, or remove the pods that are left over, as C(inference_runtime) says.
      plan: Say how O(entry) alone would be served. It changes nothing.
      bench: Measure a served model. This pauses a cluster's service, so it needs C(inference_interrupt).
  program_is_current:
    description:
      - Only for O(operation=serve) in check mode. If false, it reports a change without asking C(llamaherd-node).
    type: bool
    default: true
  entry:
    description: Required for O(operation=plan). A model, written as in C(llamaherd_models).
    type: dict
  name:
    description: Required for O(operation=bench). The served model, or null for the first.
    type: str
  users:
    description: Required for O(operation=bench). How many ask at once, or null for the model's own C(users).
    type: int
  rounds:
    description: Required for O(operation=bench). How often each measurement is made.
    type: int
  every:
    description: Required for O(operation=bench). Whether to measure the planner's other candidates too.
    type: bool
attributes:
  check_mode:
    support: partial
    details:
      - O(operation=serve) measures nothing, so a real run may choose a faster plan.
      - O(operation=bench) has no check mode.
  diff_mode:
    support: partial
    details: O(operation=serve) shows the units, the services' descriptions and the gateway's configuration.
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Serve llamaherd_models
  llamaherd.cluster.inference:
  run_once: true

- name: See how another model would be served
  llamaherd.cluster.inference:
    operation: plan
    entry: {name: small, source: "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"}
  run_once: true
  register: planned
"""

RETURN = r"""
wants_interruption:
  description: The models that keep their plan because measuring would pause them.
  returned: when O(operation=serve) has planned
  type: list
  elements: str
plan:
  description: The chosen layout and its predicted speed.
  returned: for O(operation=plan)
  type: dict
hardware:
  description: The nodes as the text of a hardware file.
  returned: for O(operation=plan)
  type: str
bench:
  description: The measurements.
  returned: for O(operation=bench)
  type: dict
lacks_nodes:
  description: Whether some nodes are away or have left.
  returned: when the models do not fit
  type: bool
"""
