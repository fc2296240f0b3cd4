---
inference_runtime: kubernetes
inference_tune_minutes: 0
gateway_web_chat: false
llamaherd_models:
  - name: chat
    source: HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
    plan: {split: layer, head: node1, devices: [node1, node2]}
