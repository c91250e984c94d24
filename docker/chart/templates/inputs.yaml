{{- $name := include "offerkit.name" . -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
data:
  settings.yaml: |
    {{- include "offerkit.settings" . | nindent 4 }}
{{- with .Values.token.value }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
data: {token: {{ trim . | b64enc | quote }}}
{{- end }}
