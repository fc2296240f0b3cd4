---
llamaherd_store_dir: /srv/upgrade
gateway_web_chat: false
