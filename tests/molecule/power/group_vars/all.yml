---
power_gpu_watts: 90
