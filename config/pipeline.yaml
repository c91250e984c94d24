# yaml-language-server: $schema=schemas/workload.json
# Each step waits for the one before, and holds nothing until then. If one fails, `evaluate`
# fails without starting, and `clean-up` still runs.
name: prepare
executors:
  - name: main
    resources: {cpu: 8, memory: 16Gi}
    command: [python, /mnt/data/prepare.py]
    max_runtime: 1h
    runs_for: 20m
---
name: train
after: [prepare]
executors:
  - name: worker
    resources: {cpu: 32, memory: 256Gi, gpu: 4}
    command: [python, /mnt/data/train.py]
    max_runtime: 12h
    runs_for: 3h
---
name: evaluate
after: [train]
executors:
  - name: main
    resources: {cpu: 8, memory: 32Gi, gpu: 1}
    command: [python, /mnt/data/evaluate.py]
    max_runtime: 1h
    runs_for: 10m
---
name: clean-up
after: [{application: evaluate, when: ended}]
executors:
  - name: main
    resources: {cpu: 1, memory: 1Gi}
    command: [python, /mnt/data/clean_up.py]
    max_runtime: 10m
    runs_for: 1m
