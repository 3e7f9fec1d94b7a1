# Loads every resource four times an hour. docs/deployment.md makes the ConfigMap and the Secret.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: silt
spec:
  schedule: "*/15 * * * *"
  # Two runs at once are safe, but would do the same work twice.
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 7200
      podFailurePolicy:
        rules:
          # Wrong settings and bad data would fail again.
          - action: FailJob
            onExitCodes: {containerName: silt, operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: silt
              image: silt:v1.0.0
              args: [run, --config-dir=/etc/silt, --memory-limit=1GiB, --log-format=json]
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
