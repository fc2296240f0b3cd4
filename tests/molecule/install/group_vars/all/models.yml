---
inference_tune_minutes: 0
llamaherd_models:
  - name: chat
    source: HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
