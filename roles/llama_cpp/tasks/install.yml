---
- name: Compile once per class of node, copy the result to the others, and check each device
  llamaherd.cluster.llama_cpp:
  run_once: true
  register: __llama_cpp_result
