---
inference_tune_minutes: 5
inference_interrupt: false
inference_retune: false
inference_contacts_dir: ""
inference_batch_input: ""
inference_batch_output: ""
inference_batch_model: ""
inference_batch_context: 0
inference_batch_max_tokens: 0
inference_batch_window: ""
inference_batch_wait: true
