---
# What goes wrong in a home lab, done to a cluster that is serving.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
