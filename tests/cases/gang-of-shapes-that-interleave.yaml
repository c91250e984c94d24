# It fits only with two of each shape on each node.
cluster:
  nodes: [{name: n, count: 2, resources: {cpu: 64, gpu: 8}}]
settings: {queues: [{name: default}]}
workload:
  - name: g
    executors:
      - {name: trainer, count: 4, min: 4, resources: {cpu: 12, gpu: 2}}
      - {name: loader, count: 4, min: 4, resources: {cpu: 20}}
expect:
  - {of: g, running: 8, at: 10}
