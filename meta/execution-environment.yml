---
# What ansible-builder adds to any image that holds this collection.
version: 1
dependencies:
  python: meta/requirements.txt
  system: meta/bindep.txt
