---
# Splits are pinned, to show that both kinds of model work over RPC.
llamaherd_models:
  - name: embed
    source: sentence-transformers/all-MiniLM-L6-v2
    users: 2
    plan: {split: layer, head: node2, forbid: [replicas]}
  - name: see
    source: HuggingFaceTB/SmolVLM-256M-Instruct:Q8_0
    plan: {split: tensor, head: node1}
