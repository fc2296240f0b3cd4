---
# Every host goes through the loop, which keeps its turns in order.
- name: Bring up the server {{ __k3s_server }}
  ansible.builtin.include_tasks: member.yml
  when: inventory_hostname == __k3s_server
