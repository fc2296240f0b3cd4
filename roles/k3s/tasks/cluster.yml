---
- name: Work out who is a server, and who lacks this release
  llamaherd.cluster.k3s_plan:
  run_once: true
  register: __k3s_plan

- name: Fetch the release into the store, and check it
  llamaherd.cluster.k3s_release:
    hosts: "{{ __k3s_plan.lacking }}"
  run_once: true
  register: __k3s_release
  when: __k3s_plan.lacking | length > 0

- name: Bring up the servers, one at a time
  ansible.builtin.include_tasks:
    file: server.yml
    apply: {any_errors_fatal: true}
  loop: "{{ __k3s_plan.servers }}"
  loop_control: {loop_var: __k3s_server}

- name: Keep the administrator's kubeconfig in the cluster folder
  llamaherd.cluster.k3s_kubeconfig:
  run_once: true

- name: Bring up the agents, none of which holds up the others
  ansible.builtin.include_tasks:
    file: member.yml
    apply: {any_errors_fatal: false}
  when: inventory_hostname in __k3s_plan.agents

- name: Wait until every node is Ready
  llamaherd.cluster.k3s_wait:
    until: nodes
  run_once: true
