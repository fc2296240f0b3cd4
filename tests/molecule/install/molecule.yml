---
# Each way to install llamaherd, run from outside the checkout.
scenario:
  test_sequence: [destroy, create, verify, destroy]
