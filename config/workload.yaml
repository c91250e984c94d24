# yaml-language-server: $schema=schemas/workload.json
# Small jobs keep both GPU nodes busy. Left alone they would starve `pretrain`, which needs a
# whole node, so it reserves the one that lacks least and starts once that has emptied.
name: tune-a
executors:
  - name: trial
    count: 3
    resources: {cpu: 8, memory: 32Gi, gpu: 2}
    runs_for: 40m # Only the fake cluster reads this.
---
name: tune-b
submit_at: 5m
executors:
  - name: trial
    count: 3
    resources: {cpu: 8, memory: 32Gi, gpu: 2}
    runs_for: 1h
---
name: pretrain
submit_at: 10m
executors:
  - name: worker
    resources: {cpu: 48, memory: 384Gi, gpu: 8}
    gpu_models: [A100]
    ports: {ui: 0} # 0 takes any free port.
    runs_for: 2h
---
name: tune-c
submit_at: 15m
executors:
  - name: trial
    count: 4
    resources: {cpu: 8, memory: 32Gi, gpu: 2}
    runs_for: 2h
---
name: etl
submit_at: 20m
executors:
  - name: worker
    count: 2
    resources: {cpu: 8, memory: 16Gi}
    node_selector: {zone: b}
    runs_for: 30m
---
# No node has this model, and the report says so.
name: needs-h100
executors:
  - name: worker
    resources: {cpu: 8, memory: 32Gi, gpu: 1}
    gpu_models: [H100]
