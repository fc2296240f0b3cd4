---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: llamaherd}
spec: {weight: 1}
