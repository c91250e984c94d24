{{- $name := include "offerkit.name" . }}
{{- $namespace := quote .Release.Namespace }}
{{- $label := include "offerkit.label" . }}
{{- $hasDatabase := include "offerkit.hasDatabase" . }}
{{- $database := .Values.database }}
{{- $scheme := include "offerkit.scheme" . }}
{{- $probed := eq $scheme "https" | ternary "port: http, scheme: HTTPS" "port: http" }}
{{- if not $hasDatabase -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}-state
  namespace: {{ $namespace }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote .Values.storage.size }}}}
  {{- with .Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}, namespace: {{ $namespace }}}
spec:
  replicas: {{ include "offerkit.replicas" . }}
  {{- if $hasDatabase }}
  # A pod goes only once a new one stands by.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- else }}
  strategy: {type: Recreate} # Two servers cannot share a state folder.
  {{- end }}
  selector: {matchLabels: { {{- $label -}} }}
  template:
    metadata:
      labels: { {{- $label -}} }
      annotations:
        checksum/read-at-start: {{ include "offerkit.readAtStart" . | quote }}
        {{- range $key, $value := .Values.podAnnotations }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- if or .Values.priorityClassName $hasDatabase }}
      priorityClassName: {{ .Values.priorityClassName | default (include "offerkit.clusterName" .) | quote }}
      {{- end }}
      {{- if $hasDatabase }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor # Where only one node is open, they share it.
          labelSelector: {matchLabels: { {{- $label -}} }}
          matchLabelKeys: [pod-template-hash] # Pods that a rollout is about to end do not count.
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: offerkit
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args:
            - serve
            - --backend=kubernetes
            - --config=/etc/offerkit/settings.yaml
            - --state=/var/lib/offerkit
            - --listen={{ .Values.ipv6 | ternary "[::]" "0.0.0.0" }}:9080
            {{- if $hasDatabase }}
            - --advertise={{ $scheme }}://{{ .Values.ipv6 | ternary "[$(POD_IP)]" "$(POD_IP)" }}:9080
            {{- end }}
            {{- if $database.passwordSecret.name }}
            - --database-password-file=/etc/database/password
            {{- end }}
            {{- if .Values.paused }}
            - --paused
            {{- end }}
          env:
            - name: OFFERKIT_TOKEN
              {{- if .Values.token.value }}
              valueFrom: {secretKeyRef: {name: {{ $name }}, key: token}}
              {{- else }}
              valueFrom: {secretKeyRef: {name: {{ quote .Values.token.secret.name }}, key: {{ quote .Values.token.secret.key }}}}
              {{- end }}
            {{- if $hasDatabase }}
            - name: OFFERKIT_DATABASE
              {{- if $database.url }}
              value: {{ $database.url | replace "$" "$$" | quote }} # The kubelet reads $$ as $.
              {{- else }}
              valueFrom: {secretKeyRef: {{ toJson $database.urlSecret }}}
              {{- end }}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: OFFERKIT_SERVER_POD, value: "{{ .Release.Namespace }}/$(POD_NAME)"}
            {{- end }}
          ports: [{name: http, containerPort: 9080}]
          startupProbe: {httpGet: {path: /healthz, {{ $probed }}}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, {{ $probed }}}, periodSeconds: 20, timeoutSeconds: 10}
          {{- if $hasDatabase }}
          # A standby is ready too, or a rollout and the budget would wait for it for ever.
          readinessProbe: {httpGet: {path: "/readyz?standby=true", {{ $probed }}}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 8}
          {{- else }}
          readinessProbe: {httpGet: {path: /readyz, {{ $probed }}}, periodSeconds: 5, timeoutSeconds: 5}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/offerkit}
            - {name: settings, mountPath: /etc/offerkit, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            {{- end }}
            {{- if $database.passwordSecret.name }}
            - {name: database, mountPath: /etc/database, readOnly: true}
            {{- end }}
            {{- range $index, $secret := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: {{ print "/etc/secrets/" $secret | quote }}, readOnly: true}
            {{- end }}
      volumes:
        {{- if $hasDatabase }}
        - {name: state, emptyDir: {}}
        {{- else }}
        - {name: state, persistentVolumeClaim: {claimName: {{ $name }}-state}}
        {{- end }}
        - {name: settings, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        {{- /* 288 is the mode 0440: libpq refuses a key that everyone may read. */}}
        {{- with .Values.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 288}}
        {{- end }}
        {{- if $database.passwordSecret.name }}
        - name: database
          secret:
            secretName: {{ quote $database.passwordSecret.name }}
            items: [{key: {{ quote $database.passwordSecret.key }}, path: password}]
            defaultMode: 288
        {{- end }}
        {{- range $index, $secret := .Values.secrets }}
        - {name: secret-{{ $index }}, secret: {secretName: {{ quote $secret }}, defaultMode: 288}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}, namespace: {{ $namespace }}}
spec:
  selector: { {{- $label }}{{ if $hasDatabase }}, offerkit/leader: "true"{{ end -}} }
  ports: [{name: http, port: 9080, targetPort: http}]
