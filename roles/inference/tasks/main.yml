---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Install what the hosts lack
  ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: install}

- name: Check a job's files
  ansible.builtin.import_tasks: job_begin.yml

- name: End here if the job's output holds the answers already
  ansible.builtin.meta: end_role
  when: __inference_job.is_done | default(false)

- name: Check that the models would fit
  ansible.builtin.import_tasks: check.yml

- name: Serve the models, or run the job
  ansible.builtin.import_tasks: serve.yml

- name: Hand the services to the chosen runtime
  ansible.builtin.import_tasks: pods.yml
  when: __cluster_facts.k3s.servers | length > 0 and inference_mode == 'rpc'
