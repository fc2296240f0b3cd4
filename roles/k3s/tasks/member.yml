---
- name: Install the release
  ansible.builtin.include_tasks: release.yml
  when: inventory_hostname in __k3s_plan.lacking and not ansible_check_mode

- name: Write /etc/rancher/k3s/config.yaml, with the host's token
  llamaherd.cluster.k3s_config:
  throttle: 6 # each asks the first server, whose sshd drops a larger crowd

- name: Write the rules that keep pods from llama.cpp's ports, and the unit
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0644"
  loop:
    - {src: fence.sh.j2, dest: /etc/rancher/k3s/llamaherd-fence}
    - {src: k3s.service.j2, dest: "/etc/systemd/system/{{ __k3s_unit }}"}
  loop_control: {label: "{{ item.dest }}"}

- name: Retire the unit of an agent that has become a server
  when: __k3s_role == 'server' and 'agent' in __k3s_plan.installed_as[inventory_hostname]
  block:
    - name: Stop the agent
      ansible.builtin.systemd_service: {name: k3s-agent.service, state: stopped, enabled: false}

    - name: Remove its unit
      ansible.builtin.file: {path: /etc/systemd/system/k3s-agent.service, state: absent}

# This notifies, and not the tasks above, so that a run which was cut short is finished by the next.
- name: See whether k3s is running with all this # noqa: risky-shell-pipe (a missing file only changes the sum)
  ansible.builtin.shell: |
    {{ __k3s_inputs }} | cmp -s - {{ __k3s_started_with }} &&
      systemctl -q is-active {{ __k3s_unit }} && systemctl -q is-enabled {{ __k3s_unit }} || echo outdated
  check_mode: false
  register: __k3s_running
  changed_when: __k3s_running.stdout == 'outdated'
  notify: Restart k3s

- name: Restart it now if not
  ansible.builtin.meta: flush_handlers
