---
- name: Apply the dashboard's chart and its login account, or remove them
  llamaherd.cluster.k3s_objects:
    part: dashboard
    kinds: [HelmChart, ServiceAccount, ClusterRole, ClusterRoleBinding]
    definition: "{{ lookup('ansible.builtin.template', 'dashboard.yml.j2') if __dashboard_kind != 'none' else '' }}"
  run_once: true

- name: Wait until Helm has installed the dashboard
  llamaherd.cluster.k3s_wait:
    until: chart
    name: "{{ __dashboard_kind }}"
    namespace: "{{ __dashboard_kind }}"
    repo: "{{ __dashboard_repo }}"
  run_once: true
  when: __dashboard_kind != 'none'
