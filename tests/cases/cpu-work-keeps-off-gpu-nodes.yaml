# CPU nodes are idle, so CPU-only work must not take the CPUs that the free GPUs need.
cluster:
  nodes:
    - {name: cpu, count: 2, resources: {cpu: 64, memory: 512Gi}}
    - {name: gpu, count: 1, resources: {cpu: 64, memory: 512Gi, gpu: 8}}
settings: {queues: [{name: default}]}
workload:
  - {name: first, executors: [{name: w, resources: {cpu: 40, memory: 32Gi, gpu: 4}, runs_for: 20h}]}
  - name: etl
    submit_at: 1m
    executors: [{name: w, count: 3, resources: {cpu: 8, memory: 16Gi}, runs_for: 10h}]
  - name: train
    submit_at: 2m
    executors: [{name: w, count: 4, resources: {cpu: 4, memory: 32Gi, gpu: 1}, runs_for: 1h}]
expect:
  - {of: train, running: 4, at: 130}
