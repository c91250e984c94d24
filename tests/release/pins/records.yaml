version: 1
state:
  (required): nodes now sequence version
  version: int
  now: float
  sequence: int
  nodes: list(record)
  others: map(record) = {}
  room_age: record|null = null
  occupants: list(record) = []
  volumes: list(record) = []
  budgets: list(record) = []
  cordons: list(record) = []
  runs: list(record) = []
  executors: list(record) = []
  reservations: list(record) = []
  promises: list(record) = []
  waiting_since: map(float) = {}
  rested: map(float) = {}
  declined: map(map(int)) = {}
  failures: map(list(float)) = {}
  set_aside: map(float) = {}
  mix: list((record float)) = []
  seen: int = 0
  fit: record|null = null
  search_at: float|null = null
  search_again: bool = false
written off: {(required): attempt until, attempt: str, until: float}
fake task:
  (required): amounts id node
  id: str
  node: str
  amounts: map(int)
  gpus: list(int) = []
  ports: list(int) = []
  ends_at: float|null = null
  exit_code: int = 0
  workload: str|null = null
fake end:
  (required): attempt state
  attempt: str
  state: str
  exit_code: int|null = null
  reason: str|null = null
  backend_id: str|null = null
  node_at_fault: bool = false
  may_return: bool = false
  unreachable: bool = false
  receipt: str|null = null
  unlisted: bool = false
state.nodes:
  (required): name resources
  name: str
  resources: map(int)
  ports: list((int int)) = []
  gpu_vendor: str = "nvidia.com"
  gpu_model: str = ""
  labels: map(str) = {}
  taints: list(record) = []
  schedulable: bool = true
  host: str = ""
  maintenance: (float float|null)|null = null
  closed: bool = false
state.nodes.taints: {(required): key, key: str, value: str = "", effect: str = "NoSchedule"}
state.others: {(required): '', amounts: 'map(int) = {}', ports: 'list(int) = []'}
state.room_age: {(required): never_offered seconds, seconds: float, never_offered: int}
state.occupants: {(required): id node presence, id: str, node: str, presence: record}
state.occupants.presence:
  (required): identity
  identity: record
  anti_affinity: list(record) = []
  host_ports: list(record) = []
  terminating: bool = false
state.volumes:
  (required): name
  name: str
  node_terms: list(list(list(record))) = []
  blocked: str|null = null
state.budgets: {(required): allowed name selector, name: str, selector: record, allowed: int}
state.cordons: {(required): node, node: str, closed: bool = true, drain: bool = false}
state.fit:
  (required): kinds remainder renew_after resources sizes weights whole_matters
  resources: list(str)
  remainder: list(float)
  whole_matters: float
  sizes: list(list((str int)))
  kinds: list(int)
  weights: list(list(float))
  renew_after: int
state.reservations:
  (required): application ask group members node run score start whole
  run: str
  application: str
  group: str
  node: str
  start: float
  score: float
  ask: str
  members: list(str)
  whole: bool
  end: float|null = null
  outcome: str|null = null
state.promises: {(required): ask nodes until, ask: str, nodes: list(str), until: float}
state.runs:
  (required): application id sequence sizes submitted
  id: str
  application: record
  sequence: int
  submitted: float
  sizes: map(int)
  owner: str = ""
  state: str = "pending"
  ended: float|null = null
  reason: str|null = null
  restarting: bool = false
  failures: int = 0
  false_starts: int = 0
  not_before: float|null = null
  fingerprint: str = ""
  outside: str|null = null
  result: (bool str)|null = null
state.runs.application:
  (required): groups name
  name: str
  groups: list(record)
  queue: str = "default"
  priority: int = 0
  labels: map(str) = {}
  annotations: map(str) = {}
  on_failure: str|null = null
  submit_at: float = 0.0
  namespace: str = "default"
  namespace_labels: list((str str)) = []
state.executors:
  (required): group index run
  run: str
  group: str
  index: int
  state: str = "pending"
  attempts: list(record) = []
  failures: int = 0
  false_starts: int = 0
  not_before: float|null = null
  removed: bool = false
  workload: record|null = null
  place: int = 0
state.executors.attempts:
  (required): gpus host id node number ports start
  id: str
  number: int
  node: str
  host: str
  gpus: list(int)
  ports: list((str int))
  start: float
  state: str = "starting"
  running_since: float|null = null
  end: float|null = null
  exit_code: int|null = null
  reason: str|null = null
  backend_id: str|null = null
  stop: record|null = null
state.executors.attempts.stop: {(required): asked reason state, state: str, reason: str, asked: float}
state.executors.workload:
  (required): application group id name
  id: str
  name: str
  application: str
  group: record
  identity: record = defaults
  queue: str = "default"
  priority: int = 0
  gang: str|null = null
  gang_min: int|null = null
  declares: list(record) = []
  declared_timeout: float|null = null
  placed_by_us: bool = true
state.executors.workload.identity:
  (required): ''
  namespace: str = "default"
  labels: list((str str)) = []
  namespace_labels: list((str str)) = []
state.runs.application.groups:
  (required): name shape
  name: str
  shape: record
  count: int = 1
  min: int = 0
  leader: bool = false
  retries: int = 3
  max_runtime: float|null = null
  grace_period: float = 30.0
  preemptible: bool = true
  may_preempt: bool = true
  process: record = defaults
  labels: map(str) = {}
state.runs.application.groups.process:
  (required): ''
  image: str|null = null
  command: list(str)|str|null = null
  env: map(str) = {}
  mounts: list(record) = []
  shm: int|null = null
  blocks: map(map(any)) = {}
  runs_for: float|null = null
state.runs.application.groups.process.mounts: {(required): host path, host: str, path: str, read_only: bool = false}
state.runs.application.groups.shape:
  (required): resources
  resources: list((str int))
  ports: list((str int)) = []
  rules: record = defaults
state.runs.application.groups.shape.rules:
  (required): ''
  gpu_vendor: str = "nvidia.com"
  gpu_models: list(str) = []
  node_terms: list(list(list(record))) = []
  preferences: list(record) = []
  tolerations: list(record) = []
  constraints: list(record) = []
  max_per_node: int|null = null
  affinity: list(record) = []
  anti_affinity: list(record) = []
  spread: list(record) = []
  host_ports: list(record) = []
  volumes: list(str) = []
  blocked: str|null = null
state.runs.application.groups.shape.rules.node_terms:
  (required): key operator
  key: str
  operator: str
  values: list(str) = []
  on_name: bool = false
state.runs.application.groups.shape.rules.preferences: {(required): term weight, weight: int, term: list(record)}
state.runs.application.groups.shape.rules.tolerations:
  (required): ''
  key: str = ""
  operator: str = "Equal"
  value: str = ""
  effect: str = ""
  tolerationSeconds: int|null = null
state.runs.application.groups.shape.rules.constraints: {(required): key, key: str, values: 'list(str) = []'}
state.runs.application.groups.shape.rules.affinity: {(required): selector topology_key, selector: record, topology_key: str}
state.runs.application.groups.shape.rules.affinity.selector:
  (required): labels
  labels: list(record)|null
  namespaces: list(str) = []
  namespace_labels: list(record)|null = null
state.runs.application.groups.shape.rules.spread:
  (required): max_skew nearby
  nearby: record
  max_skew: int
  min_domains: int = 1
  honour_labels: bool = true
  honour_taints: bool = false
state.runs.application.groups.shape.rules.host_ports: {(required): port, port: int, protocol: str = "TCP", address: str = "0.0.0.0"}
state.runs.state: {pending: true, running: true, finished: true, failed: true, killed: true}
state.executors.state:
  pending: true
  starting: true
  running: true
  finished: true
  failed: true
  killed: true
  lost: true
  preempted: true
