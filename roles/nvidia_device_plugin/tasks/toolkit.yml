---
- name: Find the GPU hosts that lack the container toolkit
  llamaherd.cluster.gpu_plan:
    toolkit_only: true
  run_once: true
  register: __nvidia_device_plugin_hosts

- name: Install the container toolkit
  when: inventory_hostname in __nvidia_device_plugin_hosts.without_toolkit
  block:
    - name: Add NVIDIA's repository, unless JetPack brings its own
      when: not __cluster_host.jetson
      block:
        - name: Fetch the signing key
          ansible.builtin.get_url:
            url: "{{ nvidia_device_plugin_toolkit_repo }}/gpgkey"
            dest: "{{ __nvidia_device_plugin_key }}"
            mode: "0644"
          when: not ansible_check_mode

        # Under NVIDIA's own file name, because apt fails on a repository that is listed twice with different keys.
        - name: List the repository
          ansible.builtin.copy:
            content: |
              deb [signed-by={{ __nvidia_device_plugin_key }}] {{ nvidia_device_plugin_toolkit_repo }}/stable/deb/$(ARCH) /
            dest: /etc/apt/sources.list.d/nvidia-container-toolkit.list
            mode: "0644"
            force: false

    - name: Install the package
      ansible.builtin.import_role:
        name: llamaherd.cluster.common
        tasks_from: packages
      vars:
        __common_packages: [nvidia-container-toolkit] # noqa: var-naming[no-role-prefix]
