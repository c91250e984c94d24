"""The rules that a node must pass for an ask, whatever is free.

To add one, write a subclass of `StaticFilter` or `DynamicFilter` (see `base`) in a new file here,
and list it below. docs/architecture.md has an example.
"""

# As `file:Class`. A node that fails several is reported for the first.
FILTERS = (
    "unsupported:Unsupported",
    "readiness:Ready",
    "cordon:Maintenance",
    "cordon:Cordon",
    "node_selection:NodeSelection",
    "constraints:Constraints",
    "topology:HasDomain",
    "taints:Taints",
    "gpus:HasGpus",
    "gpus:GpuVendor",
    "gpus:GpuModel",
    "devices:SharesGpus",
    "devices:Servable",
    "ports:PortRange",
    "size:Size",
    "devices:HasDevices",
    "features:Features",
    "quarantine:Quarantined",
    "quarantine:Banned",
    "role:Role",
    "quota:Quota",
    "topology:OneDomain",
    "max_per_node:MaxPerNode",
    "ports:FixedPorts",
    "devices:SharedClaims",
    "devices:VacatedClaims",
    "volumes:Volumes",
    "one_user:OneUser",
    "spare_volumes:SpareVolumes",
    "attach_limits:AttachLimits",
    "ports:HostPorts",
    "affinity:Affinity",
    "anti_affinity:AntiAffinity",
    "spread:TopologySpread",
    "kept_clear:KeptClear",
)
