---
power_gpu_watts: 0
power_gpu_watts_by_card: {}
power_jetson_mode: ""
