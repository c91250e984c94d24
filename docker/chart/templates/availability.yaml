{{- if include "offerkit.hasDatabase" . -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ include "offerkit.name" . }}, namespace: {{ quote .Release.Namespace }}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # Or no node could be drained while the database is away.
  selector: {matchLabels: { {{- include "offerkit.label" . -}} }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: {{ include "offerkit.clusterName" . }}}
value: 1000000000 # The highest that is not the system's.
description: For offerkit's own pods, which the work that they place must not displace.
{{- end }}
{{- end }}
