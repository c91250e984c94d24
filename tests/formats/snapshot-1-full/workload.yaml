name: every-key
queue: research
priority: 7
labels: {team: vision, run: '{{APP_ID}}'}
on_failure: restart-gang
executors:
- name: main-worker
  count: 2
  min: 2
  resources: {cpu: '1.5', fpga: '1', gpu: '1', memory: 2Gi}
  ports: {rpc: 0, web-ui: 31080}
  gpu_vendor: amd.com
  gpu_models: [MI250, MI300]
  node_selector: {zone: a}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - key: rack
            operator: In
            values: [r1, r2]
          matchFields:
          - key: metadata.name
            operator: NotIn
            values: [bad]
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 10
        preference:
          matchExpressions:
          - key: ssd
            operator: Exists
            values: []
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchExpressions:
          - key: team
            operator: In
            values: [vision]
        namespaceSelector:
          matchExpressions:
          - key: tier
            operator: Exists
            values: []
        topologyKey: zone
        namespaces: [default]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchExpressions:
          - key: team
            operator: In
            values: [rival]
        topologyKey: rack
  tolerations:
  - {key: gpu, operator: Equal, value: amd, effect: NoExecute, tolerationSeconds: 60}
  - {operator: Exists}
  topology_spread_constraints:
  - labelSelector:
      matchExpressions:
      - key: team
        operator: In
        values: [vision]
    topologyKey: rack
    maxSkew: 2
    minDomains: 2
    whenUnsatisfiable: DoNotSchedule
    nodeAffinityPolicy: Ignore
    nodeTaintsPolicy: Honor
  - {topologyKey: zone, maxSkew: 5, minDomains: 1, whenUnsatisfiable: DoNotSchedule,
    nodeAffinityPolicy: Honor, nodeTaintsPolicy: Ignore}
  constraints: 'rack:r1,r2;ssd:'
  max_per_node: 1
  image: example/train:1
  fake: {exit_code: 3}
  leader: true
  retries: 5
  max_runtime: 7200s
  grace_period: 10s
  preemptible: false
  runs_for: 3600s
- name: helper
  count: 1
  resources: {cpu: '1'}
  gpu_vendor: nvidia.com
  leader: false
  retries: 3
  grace_period: 30s
  preemptible: true
---
name: lost
queue: default
priority: 0
executors:
- name: w
  count: 1
  resources: {cpu: '1'}
  gpu_vendor: nvidia.com
  node_selector: {use: misc}
  leader: false
  retries: 3
  grace_period: 30s
  preemptible: true
---
name: pods
queue: default
priority: 0
executors:
- name: pod-0
  count: 1
  resources: {gpu: '1'}
  gpu_vendor: nvidia.com
  node_selector: {use: pods}
  leader: false
  retries: 0
  grace_period: 30s
  preemptible: true
- name: pod-1
  count: 1
  resources: {gpu: '9'}
  gpu_vendor: nvidia.com
  node_selector: {use: pods}
  leader: false
  retries: 0
  grace_period: 30s
  preemptible: true
---
name: pod-gang
queue: default
priority: 0
executors:
- name: pod
  count: 1
  resources: {gpu: '1'}
  gpu_vendor: nvidia.com
  node_selector: {use: pods}
  leader: false
  retries: 0
  grace_period: 30s
  preemptible: true
---
name: holder
queue: default
priority: 0
executors:
- name: w
  count: 2
  resources: {gpu: '5'}
  ports: {ui: 0}
  gpu_vendor: nvidia.com
  node_selector: {use: gang}
  leader: false
  retries: 3
  max_runtime: 3600s
  grace_period: 30s
  preemptible: true
---
name: gang
queue: default
priority: 0
executors:
- name: w
  count: 2
  min: 2
  resources: {gpu: '8'}
  gpu_vendor: nvidia.com
  node_selector: {use: gang}
  leader: false
  retries: 3
  grace_period: 30s
  preemptible: true
---
name: victim
queue: default
priority: 0
executors:
- name: w
  count: 1
  resources: {gpu: '6'}
  gpu_vendor: nvidia.com
  node_selector: {use: contested}
  leader: false
  retries: 3
  grace_period: 30s
  preemptible: true
---
name: urgent
queue: default
priority: 10
executors:
- name: w
  count: 1
  resources: {gpu: '8'}
  gpu_vendor: nvidia.com
  node_selector: {use: contested}
  leader: false
  retries: 3
  grace_period: 30s
  preemptible: true
