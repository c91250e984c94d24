apiVersion: v1
kind: Namespace
metadata:
  name: offerkit
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: offerkit, namespace: offerkit}
---
# Scheduling other people's pods, in every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: offerkit-scheduler}
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete] # It deletes to kill, to preempt and to drain.
  - {apiGroups: [""], resources: [pods/binding, events], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, patch] # It names the node for WaitForFirstConsumer.
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: offerkit-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: offerkit-scheduler}
subjects: [{kind: ServiceAccount, name: offerkit, namespace: offerkit}]
---
# Running submitted applications and reading logs, only where a RoleBinding allows it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: offerkit-launcher}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
# Repeat this for each namespace that a queue names.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: offerkit-launcher, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: offerkit-launcher}
subjects: [{kind: ServiceAccount, name: offerkit, namespace: offerkit}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: offerkit-lease, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [offerkit] # The scheduler name.
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: offerkit-lease, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: offerkit-lease}
subjects: [{kind: ServiceAccount, name: offerkit, namespace: offerkit}]
