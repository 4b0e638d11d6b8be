# The history store.
apiVersion: v1
kind: Service
metadata:
  name: dinflow-valkey
spec:
  selector: {app.kubernetes.io/name: dinflow-valkey}
  ports:
    - {name: valkey, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dinflow-valkey
spec:
  serviceName: dinflow-valkey
  selector:
    matchLabels: {app.kubernetes.io/name: dinflow-valkey}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dinflow-valkey}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: valkey
          image: valkey/valkey:8.1
          # An event that was acknowledged is on the disk.
          args: [--appendonly, "yes", --appendfsync, always, --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: dinflow-service, key: password}}
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
          resources:
            requests: {cpu: 500m, memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: histories, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: histories}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
