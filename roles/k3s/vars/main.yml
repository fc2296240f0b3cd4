---
__k3s_role: "{{ 'server' if inventory_hostname in __k3s_plan.servers else 'agent' }}"
__k3s_unit: "{{ 'k3s' if __k3s_role == 'server' else 'k3s-agent' }}.service"
__k3s_files: "{{ __k3s_release.hosts[inventory_hostname] }}"
__k3s_images: /var/lib/rancher/k3s/agent/images
__k3s_archive: "llamaherd-k3s-{{ __k3s_files.images.sha256[:12] }}.{{ __k3s_files.images.name.partition('.')[2] }}"
__k3s_started_with: /var/lib/rancher/k3s/llamaherd-started
# All that k3s reads only when it starts.
__k3s_inputs: >-
  { cat /etc/rancher/k3s/config.yaml /etc/rancher/k3s/llamaherd-fence /etc/systemd/system/{{ __k3s_unit }};
  /usr/local/bin/k3s --version; ls {{ __k3s_images }}/llamaherd-k3s-*; command -v nvidia-container-runtime;
  } 2> /dev/null | sha256sum
__k3s_boot_flags: [cgroup_memory=1, cgroup_enable=memory, cgroup_enable=cpuset]
