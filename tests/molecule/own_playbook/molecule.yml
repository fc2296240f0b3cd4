---
# The built collection's roles, one at a time, in somebody else's plays.
scenario:
  test_sequence: [destroy, create, verify, destroy]
