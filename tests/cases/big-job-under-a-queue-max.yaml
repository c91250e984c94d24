# Small jobs keep the queue at its max. The big one must start when those older than it have ended.
cluster:
  nodes: [{name: n, resources: {cpu: 32, gpu: 8}}]
settings: {queues: [{name: q, max: {gpu: 8}}]}
workload:
  - &small
    name: s-0
    queue: q
    submit_at: 0
    executors: [{name: w, count: 1, resources: {cpu: 1, gpu: 1}, runs_for: 400, max_runtime: 401}]
  - {<<: *small, name: s-1, submit_at: 100}
  - {<<: *small, name: s-2, submit_at: 200}
  - {<<: *small, name: s-3, submit_at: 300}
  - {<<: *small, name: s-4, submit_at: 400}
  - {<<: *small, name: s-5, submit_at: 500}
  - {<<: *small, name: s-6, submit_at: 600}
  - {<<: *small, name: s-7, submit_at: 700}
  - {<<: *small, name: s-8, submit_at: 800}
  - {<<: *small, name: s-9, submit_at: 900}
  - {<<: *small, name: s-10, submit_at: 1000}
  - {<<: *small, name: s-11, submit_at: 1100}
  - {<<: *small, name: s-12, submit_at: 1200}
  - {<<: *small, name: s-13, submit_at: 1300}
  - {<<: *small, name: s-14, submit_at: 1400}
  - {<<: *small, name: s-15, submit_at: 1500}
  - {<<: *small, name: s-16, submit_at: 1600}
  - {<<: *small, name: s-17, submit_at: 1700}
  - {<<: *small, name: s-18, submit_at: 1800}
  - {<<: *small, name: s-19, submit_at: 1900}
  - name: big
    queue: q
    submit_at: 350
    executors: [{name: w, count: 1, resources: {gpu: 8, cpu: 1}, runs_for: 600}]
expect:
  - {of: big, running: 1, at: 750}
