# The parent is at its max, and one child holds it all. The other must get its guarantee.
cluster:
  nodes: [{name: n, count: 2, resources: {cpu: 32, gpu: 8}}]
settings:
  queues:
    - name: dept
      guaranteed: {gpu: 8}
      max: {gpu: 8}
      queues:
        - {name: a, guaranteed: {gpu: 4}}
        - {name: b, guaranteed: {gpu: 4}}
workload:
  - {name: a, queue: dept.a, executors: [{name: w, count: 8, resources: {cpu: 1, gpu: 1}}]}
  - name: b
    queue: dept.b
    submit_at: 60
    executors: [{name: w, count: 4, resources: {cpu: 1, gpu: 1}}]
expect:
  - {of: b, running: 4, at: 150}
  - {of: a, evicted: 4}
