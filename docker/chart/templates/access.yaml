{{- $name := include "offerkit.name" . }}
{{- $clusterName := include "offerkit.clusterName" . }}
{{- $subjects := include "offerkit.subjects" . }}
{{- $settings := .Values.settings | default dict }}
{{- $kubernetes := $settings.kubernetes | default dict }}
{{- $leaseNamespace := $kubernetes.lease_namespace | default "kube-system" | quote -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
# Scheduling other people's pods, in every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $clusterName }}-scheduler}
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete] # It deletes to kill and to preempt.
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]} # They say why a mount fails.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    # For WaitForFirstConsumer, it names a claim's node or an existing volume's claim.
    verbs: [list, watch, patch]
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules]
    verbs: [list, watch]
  # It adds a claim's finalizer, then writes its allocation. From 1.36 that needs `binding` too.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, patch]}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io, scheduling.run.ai]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh, scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # Volcano's status is no subresource.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
  # The owners of pods, as in the setting `owner_kinds`.
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs]
    verbs: [list, watch]
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $clusterName }}-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-scheduler}
{{ $subjects }}
{{- if .Values.extendedResources }}
---
# Making the claim of a pod whose extended resource, such as nvidia.com/gpu, a DeviceClass serves.
# Leave out this role and its binding if no pod needs that, or bind it only where some do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $clusterName }}-extended-resources}
rules:
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $clusterName }}-extended-resources}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-extended-resources}
{{ $subjects }}
{{- end }}
---
# Running submitted applications and reading logs, only where a RoleBinding allows it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $clusterName }}-launcher}
rules:
  # It patches a deadline in, to stop the containers that outlast an executor.
  - {apiGroups: [""], resources: [pods], verbs: [create, patch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
{{- $ofQueues := include "offerkit.namespacesOf" $settings.queues | splitList " " | compact }}
{{- range prepend $ofQueues ($kubernetes.namespace | default .Release.Namespace) | uniq }}
---
# Each namespace that a queue names needs one of these.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $clusterName }}-launcher, namespace: {{ quote . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-launcher}
{{ $subjects }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $clusterName }}-lease, namespace: {{ $leaseNamespace }}}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $kubernetes.scheduler_name | default "offerkit" | quote }}] # The scheduler name.
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $clusterName }}-lease, namespace: {{ $leaseNamespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $clusterName }}-lease}
{{ $subjects }}
{{- if include "offerkit.hasDatabase" . }}
---
# The leader moves the label that the Service selects. The pods' names cannot be known here.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}-leader, namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}-leader, namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-leader}
{{ $subjects }}
{{- end }}
