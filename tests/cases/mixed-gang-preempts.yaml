# It starts on empty nodes, so it must be able to preempt its way in.
cluster:
  nodes:
    - {name: a, resources: {cpu: 32, gpu: 8}, labels: {disk: ssd}}
    - {name: b, resources: {cpu: 32, gpu: 8}}
settings: {queues: [{name: default}]}
workload:
  - {name: low, executors: [{name: w, count: 2, resources: {cpu: 1, gpu: 8}}]}
  - name: g
    priority: 100
    submit_at: 60
    executors:
      - {name: big, count: 1, min: 1, resources: {cpu: 1, gpu: 8}}
      - {name: picky, count: 1, min: 1, resources: {cpu: 1, gpu: 4}, node_selector: {disk: ssd}}
expect:
  - {of: g, running: 2, at: 150}
  - {of: low, evicted: 2}
