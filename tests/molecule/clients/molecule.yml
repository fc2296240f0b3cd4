---
# Other programs as the gateway's clients: a browser, Prometheus, curl and the openai package.
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
