---
inference_tune_minutes: 0
llamaherd_store_dir: /srv/faults
gateway_web_chat: false
