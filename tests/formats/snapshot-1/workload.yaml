name: old
queue: default
priority: 0
executors:
- name: w
  count: 1
  resources: {gpu: '6'}
  gpu_vendor: nvidia.com
  leader: false
  retries: 3
  grace_period: 30s
  preemptible: true
  runs_for: 300s
---
name: big
queue: default
priority: 0
executors:
- name: w
  count: 1
  resources: {gpu: '8'}
  gpu_vendor: nvidia.com
  leader: false
  retries: 3
  grace_period: 30s
  preemptible: true
