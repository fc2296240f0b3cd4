---
argument_specs:
  main:
    short_description: The cluster's one endpoint
    options:
      gateway_port:
        description: The port of the API on the controller.
        type: int
        default: 8080
      gateway_max_request_mib:
        description: A larger request gets status 413.
        type: int
        default: 16
      gateway_queue:
        description: How many requests may wait for each model. Further ones get status 429.
        type: int
        default: 64
      gateway_public:
        description: Listen beyond loopback although the controller has a public address. Needs gateway_tls_pem.
        type: bool
        default: false
      gateway_tls_pem:
        description: The path, on the controller, of a file with a certificate chain and its private key. Turns on TLS.
        type: str
        default: ""
      gateway_hostname:
        description: The name in the endpoint's URL, such as the one in the certificate. Empty means the controller's address.
        type: str
        default: ""
      gateway_web_chat:
        description: Serve llama.cpp's web chat. The control machine builds it once, with packages from npm.
        type: bool
        default: true
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
