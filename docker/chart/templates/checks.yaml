{{- /* What values.schema.json cannot say, or only by quoting a secret. */ -}}
{{- $token := .Values.token }}
{{- $database := .Values.database }}
{{- if eq (empty $token.value) (empty $token.secret.name) }}
{{- fail "give the admin's token in either token.secret.name or token.value" }}
{{- end }}
{{- if and $token.value (not (regexMatch "^[ -~]{16,}$" (trim $token.value))) }}
{{- fail "token.value is one line of at least 16 printable ASCII characters" }}
{{- end }}
{{- if and $database.url $database.urlSecret.name }}
{{- fail "give database.url or database.urlSecret.name, not both" }}
{{- end }}
{{- if and $database.url (not (regexMatch "^postgres(ql)?://" $database.url)) }}
{{- fail "database.url is not a URL such as postgresql://USER@HOST/NAME" }}
{{- end }}
{{- if regexMatch "://[^/@]*:[^@]*@|[?&](ssl)?password=" $database.url }}
{{- fail "database.url may not hold a password: use database.passwordSecret or database.urlSecret" }}
{{- end }}
{{- if not (include "offerkit.hasDatabase" .) }}
{{- if gt (int (include "offerkit.replicas" .)) 1 }}
{{- fail "more than one replica needs a database: set database.url or database.urlSecret.name" }}
{{- end }}
{{- if $database.passwordSecret.name }}
{{- fail "database.passwordSecret needs database.url or database.urlSecret.name" }}
{{- end }}
{{- end }}
{{- if and .Values.tlsSecret .Values.monitoring.podMonitor (not .Values.monitoring.tlsConfig) }}
{{- fail "with tlsSecret, the PodMonitor needs monitoring.tlsConfig, as it scrapes each pod by its IP" }}
{{- end }}
