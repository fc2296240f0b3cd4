DOCUMENTATION = r"""
module: batch
short_description: Run a file of prompts as an MPI job
description:
  - Without O(task), reads the files C(inference_batch_input) and C(inference_batch_output), and changes nothing.
  - With O(task), plans the job, copies the prompts to the controller, and starts its ranks under systemd or Volcano.
    If C(inference_batch_wait) is true, it follows the job and writes the answers to the output file.
  - A job that needs the served models' memory is refused, unless C(inference_interrupt) is true.
options:
  task:
    description: The RV(task) of an earlier call.
    type: dict
  kubernetes_error:
    description: Why Kubernetes cannot be used. With one, the job runs under systemd and a warning gives this reason.
    type: str
    default: ""
attributes:
  check_mode:
    support: partial
    details: With O(task), it always reports a change, and does not plan the job.
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Check the prompts and the output file
  llamaherd.cluster.batch:
  run_once: true
  register: checked

- name: Run the job
  llamaherd.cluster.batch:
    task: "{{ checked.task }}"
  run_once: true
  when: not checked.is_done
"""

RETURN = r"""
task:
  description: The job's files, its number of prompts and their checksum.
  returned: without O(task)
  type: dict
is_done:
  description: Whether the output file has all the answers already.
  returned: without O(task)
  type: bool
job:
  description: The job's totals, and each node's share.
  returned: when it has waited for the job
  type: dict
needs_pause:
  description: Why the service would have to pause.
  returned: when it refuses for that reason
  type: str
"""
