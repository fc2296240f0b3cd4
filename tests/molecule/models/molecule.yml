---
# A real embedding model and a real vision model behind the gateway, and the verbs that manage models.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
