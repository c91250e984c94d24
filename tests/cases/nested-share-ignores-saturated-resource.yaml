# One child holds nearly all CPUs. Its sibling and the other queue must still split the GPUs.
cluster:
  nodes: [{name: n, resources: {cpu: 16, gpu: 8, memory: 64Gi}}]
settings: {queues: [{name: x}, {name: y, queues: [{name: cpu}, {name: gpu}]}]}
workload:
  - {name: cpuhog, queue: y.cpu, executors: [{name: w, count: 14, resources: {cpu: 1}}]}
  - name: x
    queue: x
    submit_at: 10
    executors: [{name: w, count: 40, resources: {cpu: 100m, gpu: 1}, runs_for: 600}]
  - name: ygpu
    queue: y.gpu
    submit_at: 10
    executors: [{name: w, count: 40, resources: {cpu: 100m, gpu: 1}, runs_for: 600}]
expect:
  - {of: ygpu, running: [3, 5], at: 100}
  - {of: ygpu, running: [3, 5], at: 700}
