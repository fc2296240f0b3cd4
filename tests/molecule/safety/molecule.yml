---
# A data folder that holds its user's files, damage of every kind, and what must not leak or run as root.
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
