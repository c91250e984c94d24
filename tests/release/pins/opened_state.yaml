runs:
- - urgent-9e11e4be7c admin default pending 10 None 1798281652.69 None
  - {w/0: ['pending None [] {} None']}
- - victim-1e039e6278 admin default running 0 None 1798281652.66 None
  - w/0:
    - running contested [0, 1, 2, 3, 4, 5] {} None
    - 'contested running 1798281652.66 None None stopping: preempted for urgent victim-1e039e6278.w.0.0'
- - gang-3e9460b769 admin default pending 0 None 1798281652.65 None
  - {w/0: ['pending None [] {} None'], w/1: ['pending None [] {} None']}
- - holder-9065cb3971 admin default running 0 None 1798281652.62 None
  - w/0:
    - 'running gang-0 [0, 1, 2, 3, 4] {''ui'': 31000} None'
    - gang-0 running 1798281652.62 None None None holder-9065cb3971.w.0.0
    w/1:
    - 'running gang-1 [0, 1, 2, 3, 4] {''ui'': 31000} None'
    - gang-1 running 1798281652.62 None None None holder-9065cb3971.w.1.0
- - old-pods-7 namespace:team default finished 0 None 1798281652.57 1798281652.59
  - pod/0: ['finished pods [2] {} team/gone', pods finished 1798281652.57 1798281652.59 0 None uid-gone.0.0]
- - pod-gang-6 namespace:team default pending 0 None 1798281652.57 None
  - {pod/0: ['pending None [] {} team/lonely']}
- - pods-5 namespace:team default running 0 None 1798281652.57 None
  - pod/0: ['running pods [0] {} team/live', pods running 1798281652.57 None None None uid-live.0.0]
    pod/1:
    - finished pods [1] {} team/ended
    - pods finished 1798281652.57 1798281652.59 0 None uid-ended.1.0
    pod/2: ['pending None [] {} team/huge']
- - lost-0abff7106d admin default running 0 None 1798281652.5 None
  - w/0:
    - running misc [] {} None
    - misc lost 1798281652.5 1798281652.55 None unreachable lost-0abff7106d.w.0.0
    - misc running 1798281652.55 None None None lost-0abff7106d.w.0.1
- - 'failed-3433286648 admin default failed 0 w/0 failed: crashed 1798281652.46 1798281652.51'
  - w/0:
    - failed misc [] {} None
    - misc failed 1798281652.46 1798281652.51 3 crashed failed-3433286648.w.0.0
- - done-d59768b0bd admin default finished 0 None 1798281652.42 1798281652.47
  - w/0:
    - finished misc [] {} None
    - misc finished 1798281652.42 1798281652.47 0 None done-d59768b0bd.w.0.0
- - every-key-2a6c3fa412 admin research running 7 None 1798281652.37 None
  - main-worker/0:
    - 'running r1 [0] {''rpc'': 31000, ''web-ui'': 31080} None'
    - amd-r1 running 1798281652.37 None None None every-key-2a6c3fa412.main-worker.0.0
    main-worker/1:
    - 'running r2 [0] {''rpc'': 31000, ''web-ui'': 31080} None'
    - amd-r2 running 1798281652.37 None None None every-key-2a6c3fa412.main-worker.1.0
    helper/0:
    - running contested [] {} None
    - contested running 1798281652.37 None None None every-key-2a6c3fa412.helper.0.0
groups:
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
        - matchExpressions: [{key: rack, operator: In, values: [r1, r2]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [bad]}]
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 10
        preference: {matchExpressions: [{key: ssd, operator: Exists, values: []}]}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector: {matchExpressions: [{key: team, operator: In, values: [vision]}]}
        namespaceSelector: {matchExpressions: [{key: tier, operator: Exists, values: []}]}
        topologyKey: zone
        namespaces: [default]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector: {matchExpressions: [{key: team, operator: In, values: [rival]}]}
        topologyKey: rack
  tolerations:
  - {key: gpu, operator: Equal, value: amd, effect: NoExecute, tolerationSeconds: 60}
  - {operator: Exists}
  topology_spread_constraints:
  - labelSelector: {matchExpressions: [{key: team, operator: In, values: [vision]}]}
    topologyKey: rack
    maxSkew: 2
    minDomains: 2
    whenUnsatisfiable: DoNotSchedule
    nodeAffinityPolicy: Ignore
    nodeTaintsPolicy: Honor
  - topologyKey: zone
    maxSkew: 5
    minDomains: 1
    whenUnsatisfiable: DoNotSchedule
    nodeAffinityPolicy: Honor
    nodeTaintsPolicy: Ignore
  constraints: 'rack:r1,r2;ssd:'
  max_per_node: 1
  image: example/train:1
  command: [python, train.py]
  env: {RUN: '{{APP_ID}}/{{EXECUTOR_ID}}', LEVEL: '1.10'}
  mounts:
  - {host: /data/sets, path: /sets, read_only: true}
  - {host: /data/out, path: /out, read_only: false}
  shm: 1Gi
  fake: {exit_code: 3}
  kubernetes: {spec: {serviceAccountName: trainer, containers: [{workingDir: /work}]}}
  mesos: {user: trainer}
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
  command: sleep 1000
  leader: false
  retries: 3
  grace_period: 30s
  preemptible: true
reserved: [[gang-0, gang, 1798281652.65], [gang-1, gang, 1798281652.65]]
cordoned: [cordoned]
free:
  amd-r1: {cpu: 14500, memory: 66571993088, gpu: 1000, fpga: 0}
  amd-r2: {cpu: 14500, memory: 66571993088, gpu: 1000, fpga: 0}
  contested: {cpu: 15000, memory: 68719476736, gpu: 0}
  cordoned: {cpu: 16000, memory: 68719476736, gpu: 8000}
  gang-0: {cpu: 16000, memory: 68719476736, gpu: 3000}
  gang-1: {cpu: 16000, memory: 68719476736, gpu: 3000}
  misc: {cpu: 15000, memory: 68719476736, gpu: 8000}
  pods: {cpu: 16000, memory: 68719476736, gpu: 7000}
