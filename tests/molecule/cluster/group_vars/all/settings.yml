---
gateway_web_chat: false
