---
inference_tune_minutes: 0
llamaherd_data_dir: /opt/ai
llamaherd_store_dir: /srv/safety
gateway_web_chat: false
