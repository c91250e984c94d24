{{/* The name of the release's objects: a DNS label, with room for a suffix. */}}
{{- define "offerkit.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (hasPrefix "offerkit" $name) }}{{ $name = print "offerkit-" $name }}{{ end -}}
{{- if gt (len $name) 55 }}{{ $name = print (trunc 46 $name) "-" (sha256sum $name | trunc 8) }}{{ end -}}
{{- $name -}}
{{- end }}

{{/* The name of its objects outside its namespace, which no other release may share. */}}
{{- define "offerkit.clusterName" -}}
{{- $name := include "offerkit.name" . -}}
{{- $name }}{{ if ne $name .Release.Namespace }}.{{ .Release.Namespace }}{{ end -}}
{{- end }}

{{/* A selector cannot be changed, so the pods have this one label. */}}
{{- define "offerkit.label" -}}
app.kubernetes.io/name: {{ include "offerkit.name" . }}
{{- end }}

{{- define "offerkit.subjects" -}}
subjects: [{kind: ServiceAccount, name: {{ include "offerkit.name" . }}, namespace: {{ quote .Release.Namespace }}}]
{{- end }}

{{- define "offerkit.hasDatabase" -}}
{{- if or .Values.database.url .Values.database.urlSecret.name }}true{{ end -}}
{{- end }}

{{- define "offerkit.replicas" -}}
{{- if not (kindIs "invalid" .Values.replicas) }}{{ int .Values.replicas }}
{{- else if include "offerkit.hasDatabase" . }}2
{{- else }}1
{{- end -}}
{{- end }}

{{- define "offerkit.settings" -}}
{{- $settings := deepCopy (.Values.settings | default dict) -}}
{{- if .Values.tlsSecret -}}
{{- $files := dict "tls_certificate" "/etc/tls/tls.crt" "tls_key" "/etc/tls/tls.key" -}}
{{- $_ := set $settings "server" (merge $files ($settings.server | default dict)) -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}

{{- define "offerkit.scheme" -}}
{{- if (include "offerkit.settings" . | fromYaml).server | default dict | dig "tls_certificate" "" }}https{{ else }}http{{ end -}}
{{- end }}

{{/* A checksum of what a server reads only as it starts. */}}
{{- define "offerkit.readAtStart" -}}
{{- $settings := include "offerkit.settings" . | fromYaml -}}
{{- $server := pick ($settings.server | default dict) "tls_certificate" "tls_key" "log_format" "log_level" "lease_seconds" -}}
{{- list $settings.kubernetes $server .Values.token.value | toJson | sha256sum -}}
{{- end }}

{{/* The namespaces of a list of queues and of those within them, between spaces. */}}
{{- define "offerkit.namespacesOf" -}}
{{- range . }} {{ .namespace | default "" }} {{ include "offerkit.namespacesOf" .queues }}{{ end -}}
{{- end }}
