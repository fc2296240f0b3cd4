---
- name: Bring up Kubernetes as far as Volcano
  when: __cluster_facts.k3s.servers | length > 0
  block:
    - name: Install NVIDIA's container toolkit
      ansible.builtin.import_role: {name: llamaherd.cluster.nvidia_device_plugin, tasks_from: toolkit}
    - name: Run k3s
      ansible.builtin.import_role: {name: llamaherd.cluster.k3s, tasks_from: install}
    - name: Run NVIDIA's device plugin
      ansible.builtin.import_role: {name: llamaherd.cluster.nvidia_device_plugin, tasks_from: install}
    - name: Run Volcano
      ansible.builtin.import_role: {name: llamaherd.cluster.volcano, tasks_from: install}
  rescue:
    - name: Keep the reason for the launch, which falls back on systemd
      ansible.builtin.set_fact:
        __inference_kubernetes_error: "{{ ansible_failed_result.msg | default('') }}"
