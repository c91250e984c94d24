offerkit:
  required: ''
  --version: bool = False
  --install-completion: bool = None
  --show-completion: bool = None
demo: {required: ''}
simulate:
  required: --cluster Path, --workload Path
  --config: list[Path] = None
  --state: Path = None
  --offers: choice = kubernetes
  offers choices: {kubernetes: true, mesos: true}
  --known-runtimes: bool = False
  --explain: list[str] = None
  --report: Path = None
  --json: bool = False
serve:
  required: --backend str
  --cluster: Path = None
  --kubeconfig: str = None
  --master: str = None
  --config: Path = None
  --state: Path = None
  --listen: str = 127.0.0.1:9080
  --paused: bool = False
submit:
  required: file Path
  --wait: bool = False
  --dry-run: bool = False
  --json: bool = False
status: {required: '', optional: [app str], --watch: bool = False, --json: bool = False}
explain: {required: app str, --json: bool = False}
scale:
  required: app str, group str, count int
  optional: ['more list[int]']
  --remove: list[int] = None
  --json: bool = False
kill: {required: app str, --json: bool = False}
logs:
  required: app str
  optional: [executor str]
  --attempt: int = None
  --follow: bool = False
  -f: bool = False
  --json: bool = False
nodes: {required: '', --json: bool = False}
queues: {required: '', --json: bool = False}
declines: {required: '', --json: bool = False}
snapshot:
  required: ''
  optional: [folder Path]
  --backend: str = None
  --kubeconfig: str = None
  --config: Path = None
  --force: bool = False
  --json: bool = False
dashboard: {required: '', --json: bool = False}
cordon: {required: node str, --json: bool = False}
uncordon: {required: node str, --json: bool = False}
drain: {required: node str, --json: bool = False}
teardown: {required: '', --yes: bool = False, --json: bool = False}
schema: {required: kind choice, kind choices: {cluster: true, workload: true, settings: true}}
