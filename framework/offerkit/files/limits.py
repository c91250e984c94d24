"""Limits on input, well above real use. docs/files.md lists them."""

MAX_FILE_BYTES = 64 << 20
MAX_STATE_BYTES = 1 << 30  # A snapshot's state.
MAX_VALUES = 3_000_000  # In a YAML or JSON file, with aliases expanded.
MAX_DEPTH = 64
MAX_NODES = 100_000
MAX_NODE_DEVICES = 16_384
MAX_CLUSTER_DEVICES = 1_000_000
MAX_DEVICE_KEYS = 256  # Attributes of one device, and likewise capacities.
MAX_DEVICE_DETAILS = 30_000_000  # Selections, attributes and the like, of all a cluster's devices.
MAX_WORKLOAD_EXECUTORS = 1_000_000
MAX_GROUPS = 1000
MAX_AFTER = 1000  # Applications that one waits for.
MAX_ENTRIES = 100_000  # Groups, terms, tolerations, mounts and the like, in one application.
