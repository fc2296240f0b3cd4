---
gateway_web_chat: true
inference_tune_minutes: 0
llamaherd_models:
  - name: Zoë's "chat" $HOME
    source: HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
    extra_args: [--temp, "0"]
    users: 2
    plan: {replicas: 2, speculation: none}
  - name: other
    source: HuggingFaceTB/SmolLM2-135M-Instruct:Q4_0
    plan: {split: none, speculation: none}
