# An idle pod on the volume, for copying logs in and for `dinflow versions` and `rollback`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dinflow-shell
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: dinflow-shell}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dinflow-shell}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      initContainers:
        # A new volume belongs to root, and the tasks do not run as root.
        - name: hand-over
          image: dinflow
          command: [chown, "1000:1000", /data]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - name: shell
          image: dinflow
          command: [sleep, infinity]
          workingDir: /data
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: dinflow}
