GET /v1/applications:
  status: 200
  body:
    applications:
    - name: str
      id: str
      owner: str
      queue: str
      state: str
      priority: int
      submitted: float
      ended: float|null
      reason: null|str
      counts: {'pending?': int, 'running?': int, 'finished?': int, 'failed?': int}
    next: 'null'
GET /v1/applications?limit=1&before=4&state=failed:
  status: 200
  body:
    applications:
    - name: str
      id: str
      owner: str
      queue: str
      state: str
      priority: int
      submitted: float
      ended: float
      reason: str
      counts: {failed: int}
    next: 'null'
GET /v1/applications?limit=1:
  status: 200
  body:
    applications:
    - name: str
      id: str
      owner: str
      queue: str
      state: str
      priority: int
      submitted: float
      ended: 'null'
      reason: 'null'
      counts: {pending: int}
    next: int
GET /v1/applications/failed:
  status: 200
  body:
    name: str
    id: str
    owner: str
    queue: str
    state: str
    priority: int
    submitted: float
    ended: float
    reason: str
    executors:
    - group: str
      index: int
      state: str
      node: str
      host: str
      gpus: []
      ports: {}
      workload: 'null'
      attempts:
      - number: int
        node: str
        start: float
        end: float
        state: str
        exit_code: int
        reason: str
        backend_id: str
    groups:
    - name: str
      count: int
      resources: {cpu: str}
      gpu_vendor: str
      node_selector: {use: str}
      leader: bool
      retries: int
      grace_period: str
      preemptible: bool
GET /v1/applications/victim:
  status: 200
  body:
    name: str
    id: str
    owner: str
    queue: str
    state: str
    priority: int
    submitted: float
    ended: 'null'
    reason: 'null'
    executors:
    - group: str
      index: int
      state: str
      node: str
      host: str
      gpus: [int]
      ports: {}
      workload: 'null'
      attempts:
      - number: int
        node: str
        start: float
        end: 'null'
        state: str
        exit_code: 'null'
        reason: str
        backend_id: str
    groups:
    - name: str
      count: int
      resources: {gpu: str}
      gpu_vendor: str
      node_selector: {use: str}
      leader: bool
      retries: int
      grace_period: str
      preemptible: bool
GET /v1/applications/pods:
  status: 200
  body:
    name: str
    id: str
    owner: str
    queue: str
    state: str
    priority: int
    submitted: float
    ended: 'null'
    reason: 'null'
    executors:
    - group: str
      index: int
      state: str
      node: null|str
      host: null|str
      gpus: [int]
      ports: {}
      workload: str
      attempts:
      - number: int
        node: str
        start: float
        end: float|null
        state: str
        exit_code: int|null
        reason: 'null'
        backend_id: str
    groups: []
GET /v1/applications/gang?brief=true:
  status: 200
  body:
    name: str
    id: str
    owner: str
    queue: str
    state: str
    priority: int
    submitted: float
    ended: 'null'
    reason: 'null'
    counts: {pending: int}
GET /v1/applications/gang/explain:
  status: 200
  body:
    application: str
    queue: str
    state: str
    waiting:
    - group: str
      count: int
      waited: float
      summary: str
      obstacles: [{reason: str, subject: str, nodes: int}]
      queue_limit: 'null'
      place: int
      in_line: int
      gang_missing: {w: int}
      nearest: [{node: str, lacks: {gpu: int}, hindrance: 'null'}]
      reserved: [str]
      suggestions: [{change: str, nodes: int}]
      start: {text: str, seconds: float, never: bool}
    backing_off: int
    declined: {}
    preempts: []
    room_age: 'null'
    placements: 'null'
    text: str
GET /v1/applications/done/explain:
  status: 200
  body:
    application: str
    queue: str
    state: str
    waiting: []
    backing_off: int
    declined: {}
    preempts: []
    room_age: 'null'
    placements: 'null'
    text: str
GET /v1/applications/huge/explain?namespace=team:
  status: 200
  body:
    application: str
    queue: str
    state: str
    waiting:
    - group: str
      count: int
      waited: float
      summary: str
      obstacles: [{reason: str, subject: str, nodes: int}]
      queue_limit: 'null'
      place: int
      in_line: int
      gang_missing: {}
      nearest: [{node: str, lacks: {gpu: int}, hindrance: str}]
      reserved: []
      suggestions: [{change: str, nodes: int}]
      start: {text: str, seconds: 'null', never: bool}
    backing_off: int
    declined: {}
    preempts: []
    room_age: 'null'
    placements: 'null'
    text: str
GET /v1/applications/lost/logs?group=w&index=0&attempt=0&follow=false: {status: 200, body: text/plain}
GET /v1/nodes:
  status: 200
  body:
    nodes:
    - name: str
      resources: {cpu: int, memory: int, gpu: int, 'fpga?': int}
      ports: [[int]]
      gpu_vendor: str
      gpu_model: str
      labels: {'zone?': str, 'rack?': str, 'ssd?': str, 'offerkit/partition?': str, 'use?': str}
      taints: [{key: str, value: str, effect: str}]
      schedulable: bool
      host: str
      maintenance: 'null'
      closed: bool
      allocated: {cpu: int, memory: int, gpu: int, 'fpga?': int}
      free: {cpu: int, memory: int, gpu: int, 'fpga?': int}
      set_aside_until: 'null'
      gpus: [int]
      executors: int
      reserved_for: null|str
GET /v1/nodes/amd-r1:
  status: 200
  body:
    name: str
    resources: {cpu: int, memory: int, gpu: int, fpga: int}
    ports: [[int]]
    gpu_vendor: str
    gpu_model: str
    labels: {zone: str, rack: str, ssd: str, offerkit/partition: str}
    taints: [{key: str, value: str, effect: str}]
    schedulable: bool
    host: str
    maintenance: 'null'
    closed: bool
    allocated: {cpu: int, memory: int, gpu: int, fpga: int}
    free: {cpu: int, memory: int, gpu: int, fpga: int}
    set_aside_until: 'null'
    gpus: [int]
    executors: int
    reserved_for: 'null'
    running: [{application: str, group: str, index: int, gpus: [int]}]
GET /v1/queues:
  status: 200
  body:
    queues:
    - name: str
      weight: float
      guaranteed: {'gpu?': int}
      max: {'gpu?': int}
      max_per_gpu_model: {'MI300?': int}
      max_applications: int|null
      used: {cpu: int, memory: int, gpu: int, fpga: int}
      share: float
      fair_share: float
      running_applications: int
      pending_executors: int
GET /v1/reservations:
  status: 200
  body:
    reservations:
    - application: str
      group: str
      node: str
      start: float
      score: float
      executors: int
      met_by: float
GET /v1/snapshot:
  status: 200
  body:
    files: {cluster.yaml: str, workload.yaml: str, settings.yaml: str, state.json: str}
GET /ws/v1/scheduler/node-utilizations:
  status: 200
  body:
  - clusterId: str
    partition: str
    utilizations:
    - type: str
      utilization: [{bucketName: str, 'numOfNodes?': int, 'nodeNames?': [str]}]
GET /ws/v1/scheduler/node-utilization:
  status: 200
  body:
    type: str
    utilization: [{bucketName: str, 'numOfNodes?': int, 'nodeNames?': [str]}]
GET /healthz: {status: 200, body: {status: str}}
GET /readyz: {status: 200, body: {status: str}}
GET /v1/applications/missing:
  status: 404
  body: {status_code: int, message: str, description: str, field: 'null'}
GET /v1/applications/done?id=missing:
  status: 404
  body: {status_code: int, message: str, description: str, field: 'null'}
GET /v1/applications?limit=0:
  status: 422
  body: {status_code: int, message: str, description: str, field: str}
POST /v1/dry-run that preempts:
  status: 200
  body:
    applications:
    - application: str
      queue: str
      state: str
      waiting:
      - group: str
        count: int
        waited: float
        summary: str
        obstacles: [{reason: str, subject: str, nodes: int}]
        queue_limit: 'null'
        place: int
        in_line: int
        gang_missing: {}
        nearest: [{node: str, lacks: {gpu: int}, hindrance: 'null'}]
        reserved: [str]
        suggestions: [{change: str, nodes: int}]
        start: {text: str, seconds: float, never: bool}
      backing_off: int
      declined: {}
      preempts:
      - {application: str, group: str, index: int, node: str, gpus: [int], ports: {}}
      room_age: 'null'
      placements: []
      text: str
POST /v1/dry-run that fits in part:
  status: 200
  body:
    applications:
    - application: str
      queue: str
      state: str
      waiting:
      - group: str
        count: int
        waited: float
        summary: str
        obstacles: [{reason: str, subject: str, nodes: int}]
        queue_limit: 'null'
        place: int
        in_line: int
        gang_missing: {}
        nearest: [{node: str, lacks: {gpu: int}, hindrance: 'null'}]
        reserved: [str]
        suggestions: [{change: str, nodes: int}]
        start: {text: str, seconds: 'null', never: bool}
      backing_off: int
      declined: {}
      preempts: []
      room_age: 'null'
      placements:
      - application: str
        group: str
        index: int
        node: str
        gpus: [int]
        ports: {ui: int}
      text: str
POST /v1/applications new:
  status: 201
  body:
    name: str
    id: str
    owner: str
    queue: str
    state: str
    priority: int
    submitted: float
    ended: 'null'
    reason: 'null'
    executors:
    - group: str
      index: int
      state: str
      node: 'null'
      host: 'null'
      gpus: []
      ports: {}
      workload: 'null'
      attempts: []
    groups:
    - name: str
      count: int
      resources: {cpu: str}
      gpu_vendor: str
      node_selector: {use: str}
      leader: bool
      retries: int
      grace_period: str
      preemptible: bool
POST /v1/applications again:
  status: 200
  body:
    name: str
    id: str
    owner: str
    queue: str
    state: str
    priority: int
    submitted: float
    ended: 'null'
    reason: 'null'
    executors:
    - group: str
      index: int
      state: str
      node: str
      host: str
      gpus: [int]
      ports: {'rpc?': int, 'web-ui?': int}
      workload: 'null'
      attempts:
      - number: int
        node: str
        start: float
        end: 'null'
        state: str
        exit_code: 'null'
        reason: 'null'
        backend_id: str
    groups:
    - name: str
      count: int
      min?: int
      resources: {cpu: str, 'fpga?': str, 'gpu?': str, 'memory?': str}
      ports?: {rpc: int, web-ui: int}
      gpu_vendor: str
      gpu_models?: [str]
      node_selector?: {zone: str}
      affinity?:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions: [{key: str, operator: str, values: [str]}]
              matchFields: [{key: str, operator: str, values: [str]}]
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: int
            preference: {matchExpressions: [{key: str, operator: str, values: []}]}
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector: {matchExpressions: [{key: str, operator: str, values: [str]}]}
            namespaceSelector: {matchExpressions: [{key: str, operator: str, values: []}]}
            topologyKey: str
            namespaces: [str]
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector: {matchExpressions: [{key: str, operator: str, values: [str]}]}
            topologyKey: str
      tolerations?:
      - {'key?': str, operator: str, 'value?': str, 'effect?': str, 'tolerationSeconds?': int}
      topology_spread_constraints?:
      - labelSelector?: {matchExpressions: [{key: str, operator: str, values: [str]}]}
        topologyKey: str
        maxSkew: int
        minDomains: int
        whenUnsatisfiable: str
        nodeAffinityPolicy: str
        nodeTaintsPolicy: str
      constraints?: str
      max_per_node?: int
      image?: str
      command: {or: [str, [str]]}
      env?: {RUN: str, LEVEL: str}
      mounts?: [{host: str, path: str, read_only: bool}]
      shm?: str
      fake?: {exit_code: int}
      kubernetes?: {spec: {serviceAccountName: str, containers: [{workingDir: str}]}}
      mesos?: {user: str}
      leader: bool
      retries: int
      max_runtime?: str
      grace_period: str
      preemptible: bool
      runs_for?: str
POST /v1/applications different:
  status: 409
  body: {status_code: int, message: str, description: str, field: str}
POST /v1/applications invalid:
  status: 422
  body: {status_code: int, message: str, description: str, field: str}
POST /v1/applications without a token:
  status: 401
  body: {status_code: int, message: str, description: str, field: 'null'}
POST not JSON:
  status: 400
  body: {status_code: int, message: str, description: str, field: 'null'}
POST /v1/applications/new/scale:
  status: 200
  body:
    name: str
    id: str
    owner: str
    queue: str
    state: str
    priority: int
    submitted: float
    ended: 'null'
    reason: 'null'
    executors:
    - group: str
      index: int
      state: str
      node: 'null'
      host: 'null'
      gpus: []
      ports: {}
      workload: 'null'
      attempts: []
    groups:
    - name: str
      count: int
      resources: {cpu: str}
      gpu_vendor: str
      node_selector: {use: str}
      leader: bool
      retries: int
      grace_period: str
      preemptible: bool
DELETE /v1/applications/new:
  status: 200
  body:
    name: str
    id: str
    owner: str
    queue: str
    state: str
    priority: int
    submitted: float
    ended: float
    reason: 'null'
    executors:
    - group: str
      index: int
      state: str
      node: 'null'
      host: 'null'
      gpus: []
      ports: {}
      workload: 'null'
      attempts: []
    groups:
    - name: str
      count: int
      resources: {cpu: str}
      gpu_vendor: str
      node_selector: {use: str}
      leader: bool
      retries: int
      grace_period: str
      preemptible: bool
POST /v1/nodes/cordoned/cordon: {status: 200, body: {node: str, closed: bool, drain: bool}}
POST /v1/nodes/cordoned/drain: {status: 200, body: {node: str, closed: bool, drain: bool}}
POST /v1/nodes/cordoned/uncordon: {status: 200, body: {node: str, closed: bool, drain: bool}}
POST /v1/sign-in-codes: {status: 200, body: {code: str}}
POST /v1/sign-in: {status: 200, body: {pass: str}}
POST /v1/teardown: {status: 200, body: {}}
