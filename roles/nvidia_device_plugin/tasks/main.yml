---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Act only on a cluster that has k3s
  when: __cluster_facts.k3s.servers | length > 0
  block:
    - name: Make sure of k3s
      ansible.builtin.import_role: {name: llamaherd.cluster.k3s, tasks_from: unless_installed}

    - name: Install NVIDIA's container toolkit
      ansible.builtin.import_tasks: toolkit.yml

    - name: Restart k3s, which looks for the toolkit only when it starts
      ansible.builtin.systemd_service:
        name: "{{ 'k3s' if inventory_hostname in __cluster_facts.k3s.servers else 'k3s-agent' }}.service"
        state: restarted
      throttle: 1
      timeout: "{{ __cluster_settings.k3s_wait_seconds }}"
      when: inventory_hostname in __nvidia_device_plugin_hosts.without_toolkit and not ansible_check_mode

    - name: Run the device plugin
      ansible.builtin.import_tasks: install.yml
