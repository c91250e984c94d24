result:
  placements:
  - application: str
    group: str
    index: int
    node: str
    submitted: float
    start: float
    end: float|null
    state: str
    gpus: [int]
    ports: {'ui?': int}
    attempt: int
    reason: null|str
    workload: 'null'
  pending: [{application: str, group: str, count: int, reason: str}]
  reservations:
  - application: str
    group: str
    node: str
    start: float
    end: float|null
    score: float
    outcome: null|str
  declines: {nothing-wanted: int, too-full: int, too-small: int}
  summary:
    duration: float
    nodes: int
    applications: {pending: int, running: int, finished: int, failed: int, killed: int}
    executors: int
    placed: int
    attempts: int
    evictions: int
    wait: {count: int, mean: float, median: int, p99: float, max: float}
    wait_by_gpus:
      '0': {count: int, mean: int, median: int, p99: int, max: int}
      '6': {count: int, mean: int, median: int, p99: int, max: int}
      '8': {count: int, mean: float, median: float, p99: float, max: float}
    wait_by_size:
      no GPU: {count: int, mean: int, median: int, p99: int, max: int}
      up to 8 GPUs: {count: int, mean: float, median: float, p99: float, max: float}
      over 8 GPUs: {count: int, mean: int, median: int, p99: int, max: int}
    utilisation:
      cpu: {mean: float, peak: float, end: float}
      gpu: {mean: float, peak: float, end: float}
      memory: {mean: float, peak: float, end: float}
    utilisation_over_time: {cpu: [float], gpu: [float], memory: [float]}
    stranded_gpus: {mean: float, peak: float, end: float}
    explanations:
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
        gang_missing: {w: int}
        nearest: [{node: str, lacks: {'gpu?': int, 'cpu?': int}, hindrance: null|str}]
        reserved: [str]
        suggestions: [{change: str, nodes: int}]
        start: {text: str, seconds: 'null', never: bool}
      backing_off: int
      declined: {'too-small?': int}
      preempts: []
      room_age: 'null'
      placements: 'null'
      text: str
outcomes: {displaced: true, preempted instead: true, started: true, timed out: true}
