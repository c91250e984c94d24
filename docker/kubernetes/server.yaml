# Made from docker/chart by `make manifests`.
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: offerkit-state
  namespace: "offerkit"
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: "5Gi"}}
---
apiVersion: v1
kind: Service
metadata: {name: offerkit, namespace: "offerkit"}
spec:
  selector: {app.kubernetes.io/name: offerkit}
  ports: [{name: http, port: 9080, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: offerkit, namespace: "offerkit"}
spec:
  replicas: 1
  strategy: {type: Recreate} # Two servers cannot share a state folder.
  selector: {matchLabels: {app.kubernetes.io/name: offerkit}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: offerkit}
      annotations:
    spec:
      serviceAccountName: offerkit
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: offerkit
          image: "offerkit:0.1.0"
          args:
            - serve
            - --backend=kubernetes
            - --config=/etc/offerkit/settings.yaml
            - --state=/var/lib/offerkit
            - --listen=0.0.0.0:9080
          env:
            - name: OFFERKIT_TOKEN
              valueFrom: {secretKeyRef: {name: "offerkit", key: "token"}}
          ports: [{name: http, containerPort: 9080}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 5}
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/offerkit}
            - {name: settings, mountPath: /etc/offerkit, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: state, persistentVolumeClaim: {claimName: offerkit-state}}
        - {name: settings, configMap: {name: offerkit}}
        - {name: tmp, emptyDir: {}}
