---
- name: Apply Volcano's chart, or remove it
  llamaherd.cluster.k3s_objects:
    part: volcano
    kinds: [HelmChart]
    definition: "{{ lookup('ansible.builtin.template', 'chart.yml.j2') if __cluster_settings.volcano_enabled else '' }}"
  run_once: true
  register: __volcano_chart

- name: Open the queue for jobs
  run_once: true
  when:
    - __cluster_settings.volcano_enabled
    - not (ansible_check_mode and __volcano_chart is changed) # only the chart teaches k3s what a Queue is
  block:
    - name: Wait until Helm has installed Volcano
      llamaherd.cluster.k3s_wait:
        until: chart
        name: volcano
        namespace: volcano-system
        repo: "{{ __cluster_settings.volcano_chart_repo }}"

    # The admission webhook turns everything down for a while after its pod has started.
    - name: Apply the queue
      llamaherd.cluster.k3s_objects:
        part: volcano-queue
        kinds: [Queue]
        definition: "{{ lookup('ansible.builtin.file', 'queue.yml') }}"
      retries: "{{ __cluster_settings.k3s_wait_seconds // 5 }}"
      delay: 5

    - name: Wait until it is open
      llamaherd.cluster.k3s_wait:
        until: queue
