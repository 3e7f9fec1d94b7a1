# Follows every resource until it is stopped. docs/deployment.md makes the ConfigMap and the Secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: silt
spec:
  # A replication slot takes one reader, so the old pod ends before the new one starts.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: silt}
  template:
    metadata:
      labels: {app.kubernetes.io/name: silt}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # On SIGTERM, streams commit what they have read.
      terminationGracePeriodSeconds: 120
      containers:
        - name: silt
          image: silt:v1.0.0
          args: [run, --follow, --config-dir=/etc/silt, --memory-limit=1GiB, --log-format=json, "--metrics-address=0.0.0.0:9464"]
          ports:
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: "1", memory: 1536Mi}
            limits: {memory: 1536Mi}
          volumeMounts:
            - {name: settings, mountPath: /etc/silt, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: settings
          projected:
            sources:
              - configMap: {name: silt}
              - secret: {name: silt, optional: true}
        # What does not fit in memory goes here.
        - name: tmp
          emptyDir: {}
