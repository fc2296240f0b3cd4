---
- name: Hand over k3s's own images
  when: __k3s_files.images is not none
  block:
    - name: Copy their archive from the store
      llamaherd.cluster.deliver:
        file: "{{ __k3s_files.images }}"
        dest: "{{ __k3s_images }}/{{ __k3s_archive }}"
      throttle: 6

    # With a .cache.json, k3s does not import the same archives again at every start.
    - name: Remove the archives of other releases
      ansible.builtin.shell:
        cmd: touch .cache.json; find . -name 'llamaherd-k3s-*' ! -name {{ __k3s_archive | quote }} -print -delete
        chdir: "{{ __k3s_images }}"
      register: __k3s_removed
      changed_when: __k3s_removed.stdout != ''

- name: Copy the program from the store
  llamaherd.cluster.deliver:
    file: "{{ __k3s_files.binary }}"
    dest: /usr/local/bin/k3s
    mode: "0755"
  throttle: 6
