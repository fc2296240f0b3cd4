---
modules:
  # Each module is only the documentation of an action, which runs on the control machine.
  python_requires: controller
