---
gateway_port: 8080
gateway_max_request_mib: 16
gateway_queue: 64
gateway_public: false
gateway_tls_pem: ""
gateway_hostname: ""
gateway_web_chat: true
