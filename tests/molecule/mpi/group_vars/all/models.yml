---
inference_tune_minutes: 0
gateway_web_chat: false
llamaherd_models:
  - name: chat
    source: HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
    context: 512
