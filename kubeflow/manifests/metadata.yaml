# TFX's metadata store. Create the Secret `dinflow-metadata`, with the key `password`, first.
apiVersion: v1
kind: Service
metadata:
  name: dinflow-metadata
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: dinflow-metadata}
  ports: [{name: mysql, port: 3306}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dinflow-metadata
spec:
  serviceName: dinflow-metadata
  selector:
    matchLabels: {app.kubernetes.io/name: dinflow-metadata}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dinflow-metadata}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: mariadb
          image: mariadb:10.11
          args: [--character-set-server=utf8mb4]
          env:
            - {name: MARIADB_DATABASE, value: dinflow}
            - {name: MARIADB_USER, value: dinflow}
            - {name: MARIADB_RANDOM_ROOT_PASSWORD, value: "1"}
            - {name: MARIADB_ROOT_HOST, value: localhost}
            - name: MARIADB_PASSWORD
              valueFrom:
                secretKeyRef: {name: dinflow-metadata, key: password}
          ports: [{name: mysql, containerPort: 3306}]
          readinessProbe:
            exec:
              command: [healthcheck.sh, --connect, --innodb_initialized]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /var/lib/mysql}]
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
