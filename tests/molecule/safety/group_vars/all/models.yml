---
llamaherd_models:
  - name: chat
    source: HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
    context: 1024
