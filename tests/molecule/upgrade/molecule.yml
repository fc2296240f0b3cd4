---
# A cluster that the released llamaherd set up is taken over by this one. The tests run both.
scenario:
  test_sequence: [destroy, create, verify, destroy]
