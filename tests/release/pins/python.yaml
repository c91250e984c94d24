offerkit:
  InputError:
    is: {ValueError: true, Exception: true}
    required: message str
    optional: [field str | None = None]
    returns: None
  simulate:
    required: cluster str | PathLike[str], workload str | PathLike[str]
    optional: ['config str | PathLike[str] | None = None']
    keywords:
      state: str | PathLike[str] | None = None
      explain: Sequence[str] = ()
      offers: Literal = 'kubernetes'
      known_runtimes: bool = False
      faults: object = None
      progress: Callable[[int, int], None] | None = None
    choices: {offers: {kubernetes: true, mesos: true}}
    returns: dict[str, Any]
offerkit_fake:
  Faults:
    required: ''
    keywords:
      seed: int = 0
      rescind: float = 0.0
      refuse: float = 0.0
      drop: float = 0.0
      crash: float = 0.0
      lose_node: float = 0.0
      node_downtime: float = 300.0
      launch_delay: float = 0.0
      update_delay: float = 0.0
      repeat: float = 0.0
offerkit.backend:
  Backend:
    abstract: logs send start stop
    prepare(): {required: 'application Application, bounds Bounds', returns: Application}
    start(): {required: 'emit Callable[[Sequence[Event]], None], store Store', returns: None}
    send(): {required: 'commands Sequence[Command]', returns: None}
    logs(): {required: 'attempt Attempt, follow bool', returns: Logs}
    stop(): {required: '', returns: None}
  Bounds:
    required: ''
    optional: [admin bool = True, namespace str | None = None, user str | None = None]
  Emit: Callable[[Sequence[Event]], None]
  Logs: {required: 'chunks Iterator[bytes], close Callable[[], None]'}
  Plugin:
    required: create Callable[[Any, Sequence[Node] | None], Backend], settings type
    optional:
    - virtual_cluster Callable[[Sequence[Node], bool, Any], VirtualCluster] | None = None
    - read_file Callable[[Any, list[Any]], list[Event] | None] | None = None
    - snapshot Callable[[Any], list[Event]] | None = None
  Store:
    abstract: ''
    read(): {required: '', returns: 'dict[str, str]'}
    write(): {required: 'changes Mapping[str, str | None]', returns: None}
  VirtualCluster:
    abstract: ''
    resume():
      required: running Iterable[Launch], others Mapping[str, Taken], workloads frozenset[str], now float
      returns: None
    poll(): {required: now float, returns: 'list[Event]'}
    apply(): {required: 'commands Sequence[Command], now float', returns: None}
    next_change(): {required: '', returns: float | None}
    next_renewal(): {required: '', returns: float | None}
  each_group: {required: 'application Application, prepare Callable[[Group], ~T]', returns: 'list[~T]'}
  instance_id: {required: store Store, returns: str}
  load_plugin: {required: name str, returns: Plugin}
  plugin_names: {required: '', returns: 'set[str]'}
  start_thread: {required: 'body Callable[[], None], fail Callable[[str], None]', returns: Thread}
offerkit.model.applications:
  Application:
    required: name str, groups tuple[Group, ...]
    optional:
    - queue str = 'default'
    - priority int = 0
    - labels dict[str, str] = {}
    - annotations dict[str, str] = {}
    - on_failure OnFailure | None = None
    - submit_at float = 0.0
    - namespace str = 'default'
    - namespace_labels tuple[tuple[str, str], ...] = ()
    is_gang(): property
  Group:
    required: name str, shape Shape
    optional:
    - count int = 1
    - min int = 0
    - leader bool = False
    - retries int = 3
    - max_runtime float | None = None
    - grace_period float = 30.0
    - preemptible bool = True
    - may_preempt bool = True
    - process Process = Process()
    - labels dict[str, str] = {}
  Mount: {required: 'host str, path str', optional: [read_only bool = False]}
  OnFailure: {RESTART_EXECUTOR: restart-executor, RESTART_GANG: restart-gang, FAIL: fail}
  Process:
    required: ''
    optional:
    - image str | None = None
    - command tuple[str, ...] | str | None = None
    - env dict[str, str] = {}
    - mounts tuple[Mount, ...] = ()
    - shm int | None = None
    - blocks dict[str, dict[str, Any]] = {}
    - runs_for float | None = None
offerkit.model.capabilities:
  Capabilities:
    required: ''
    optional: [gpu_shares bool = False, exclusive_offers bool = False, teardown bool = False]
offerkit.model.commands:
  Accept: {required: 'node str, offers tuple[str, ...], launches tuple[Launch, ...]'}
  Acknowledge: {required: receipt str}
  Command:
    Accept: true
    DeclineOffers: true
    Kill: true
    Acknowledge: true
    Revive: true
    Suppress: true
    Reconcile: true
    Report: true
    TearDown: true
  DeclineOffers: {required: 'node str, offers tuple[str, ...], refuse_for float'}
  Kill: {required: 'attempt str, grace_period float', optional: [preempted str | None = None]}
  Launch:
    required: run str, application Application, group Group, index int, count int, attempt Attempt
    optional: ['peers dict[str, str] = {}', workload str | None = None]
    expand(): {required: 'texts dict[str, str]', returns: 'dict[str, str]'}
    labels(): {required: instance str, returns: 'dict[str, str]'}
    environment(): {required: '', returns: 'dict[str, str]'}
  Reconcile: {required: 'attempts tuple[str, ...]'}
  Report: {required: 'workload str, summary str, needs_node bool'}
  Revive: {required: ''}
  Suppress: {required: ''}
  TearDown: {required: ''}
offerkit.model.constraints:
  Constraint:
    required: key str
    optional: ['values tuple[str, ...] = ()']
    matches(): {required: label str | None, returns: bool}
offerkit.model.errors:
  InputError:
    is: {ValueError: true, Exception: true}
    required: message str
    optional: [field str | None = None]
    returns: None
  NotFoundError: {is: {InputError: true, ValueError: true, Exception: true}}
  OperationError: {is: {Exception: true}}
offerkit.model.events:
  BudgetChanged: {required: 'name str, selector Selector, allowed int'}
  BudgetRemoved: {required: name str}
  Connected: {required: '', optional: ['workloads frozenset[str] = frozenset()']}
  Disconnected: {required: '', optional: [reason str = '', fatal bool = False]}
  Event:
    Connected: true
    Disconnected: true
    NodeChanged: true
    NodeRemoved: true
    Offer: true
    OfferRescinded: true
    ExecutorChanged: true
    WorkloadSeen: true
    WorkloadWithdrawn: true
    OccupantChanged: true
    OccupantRemoved: true
    VolumeChanged: true
    VolumeRemoved: true
    BudgetChanged: true
    BudgetRemoved: true
  ExecutorChanged:
    required: attempt str, state ExecutorState
    optional:
    - exit_code int | None = None
    - reason str | None = None
    - backend_id str | None = None
    - node_at_fault bool = False
    - may_return bool = False
    - unreachable bool = False
    - receipt str | None = None
    - unlisted bool = False
  NodeChanged: {required: node Node}
  NodeRemoved: {required: node str}
  OccupantChanged: {required: 'id str, node str, presence Presence'}
  OccupantRemoved: {required: id str}
  OfferRescinded: {required: 'node str, offer str'}
  VolumeChanged:
    required: name str
    optional: ['node_terms tuple[tuple[tuple[Requirement, ...], ...], ...] = ()', blocked str | None = None]
  VolumeRemoved: {required: name str}
  WorkloadSeen: {required: workload Workload, optional: [attempt str | None = None, node str = '']}
  WorkloadWithdrawn: {required: workload str}
offerkit.model.fields: {Section: {required: ''}}
offerkit.model.neighbours:
  HostPort:
    required: port int
    optional: [protocol str = 'TCP', address str = '0.0.0.0']
    clashes(): {required: other HostPort, returns: bool}
  Identity:
    required: ''
    optional:
    - namespace str = 'default'
    - labels tuple[tuple[str, str], ...] = ()
    - namespace_labels tuple[tuple[str, str], ...] = ()
  Nearby:
    required: selector Selector, topology_key str
    seen_from(): {required: namespace str, returns: Nearby}
  Presence:
    required: identity Identity
    optional:
    - anti_affinity tuple[Nearby, ...] = ()
    - host_ports tuple[HostPort, ...] = ()
    - terminating bool = False
  Selector:
    required: labels tuple[Requirement, ...] | None
    optional: ['namespaces tuple[str, ...] = ()', 'namespace_labels tuple[Requirement, ...] | None = None']
    seen_from(): {required: namespace str, returns: Selector}
    matches(): {required: identity Identity, returns: bool}
  Spread:
    required: nearby Nearby, max_skew int
    optional: [min_domains int = 1, honour_labels bool = True, honour_taints bool = False]
offerkit.model.nodes:
  Node:
    required: name str, resources dict[str, int]
    optional:
    - ports tuple[tuple[int, int], ...] = ()
    - gpu_vendor str = 'nvidia.com'
    - gpu_model str = ''
    - labels dict[str, str] = {}
    - taints tuple[Taint, ...] = ()
    - schedulable bool = True
    - host str = ''
    - maintenance tuple[float, float | None] | None = None
    - closed bool = False
  Offer:
    required: id str, node str, resources dict[str, int]
    optional: ['ports tuple[tuple[int, int], ...] = ()', 'counted frozenset[str] = frozenset()', pool str = '']
offerkit.model.outside:
  Workload:
    required: id str, name str, application str, group Group
    optional:
    - identity Identity = Identity()
    - queue str = 'default'
    - priority int = 0
    - gang str | None = None
    - gang_min int | None = None
    - declares tuple[Group, ...] = ()
    - declared_timeout float | None = None
    - placed_by_us bool = True
offerkit.model.runs:
  Attempt:
    required: id str, number int, node str, host str, gpus tuple[int, ...], ports tuple[tuple[str, int], ...], start float
    optional:
    - state ExecutorState = 'starting'
    - running_since float | None = None
    - end float | None = None
    - exit_code int | None = None
    - reason str | None = None
    - backend_id str | None = None
    - stop Stop | None = None
  ExecutorState:
    PENDING: pending
    STARTING: starting
    RUNNING: running
    FINISHED: finished
    FAILED: failed
    KILLED: killed
    LOST: lost
    PREEMPTED: preempted
  Stop: {required: 'state ExecutorState, reason str, asked float'}
offerkit.model.selectors:
  Preference: {required: 'weight int, term tuple[Requirement, ...]'}
  Requirement:
    required: key str, operator str
    optional: ['values tuple[str, ...] = ()', on_name bool = False]
    matches(): {required: label str | None, returns: bool}
  Taint: {required: key str, optional: [value str = '', effect str = 'NoSchedule']}
  Toleration:
    required: ''
    optional:
    - key str = ''
    - operator str = 'Equal'
    - value str = ''
    - effect str = ''
    - toleration_seconds int | None = None
    tolerates(): {required: taint Taint, returns: bool}
offerkit.model.shapes:
  Rules:
    required: ''
    optional:
    - gpu_vendor str = 'nvidia.com'
    - gpu_models tuple[str, ...] = ()
    - node_terms tuple[tuple[tuple[Requirement, ...], ...], ...] = ()
    - preferences tuple[Preference, ...] = ()
    - tolerations tuple[Toleration, ...] = ()
    - constraints tuple[Constraint, ...] = ()
    - max_per_node int | None = None
    - affinity tuple[Nearby, ...] = ()
    - anti_affinity tuple[Nearby, ...] = ()
    - spread tuple[Spread, ...] = ()
    - host_ports tuple[HostPort, ...] = ()
    - volumes tuple[str, ...] = ()
    - blocked str | None = None
  Shape:
    required: resources tuple[tuple[str, int], ...]
    optional: ['ports tuple[tuple[str, int], ...] = ()', rules Rules = Rules()]
offerkit.model.state:
  Taken: {required: '', optional: ['amounts dict[str, int] = {}', 'ports tuple[int, ...] = ()']}
