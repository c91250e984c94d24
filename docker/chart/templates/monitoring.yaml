{{- $name := include "offerkit.name" . }}
{{- $namespace := quote .Release.Namespace }}
{{- $label := include "offerkit.label" . }}
{{- $monitoring := .Values.monitoring -}}
# Every server has metrics: a standby too, and one that is not ready.
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}-metrics, namespace: {{ $namespace }}}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { {{- $label -}} }
  ports: [{name: http, port: 9080, targetPort: http}]
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, labels: {{ toJson $monitoring.labels }}}
spec:
  jobLabel: app.kubernetes.io/name
  selector: {matchLabels: { {{- $label -}} }}
  podMetricsEndpoints:
    - port: http
      scheme: {{ include "offerkit.scheme" . }}
      {{- with $monitoring.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
{{- end }}
{{- with $monitoring.rules }}
{{- $groups := (fromYaml .).groups }}
{{- if not $groups }}
{{- fail "monitoring.rules is the text of a file of Prometheus rules: give it with --set-file" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, labels: {{ toJson $monitoring.labels }}}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
