# The HTTP service, in front of TensorFlow Serving. The Secret `dinflow-service` holds its `token`
# and the store's `password`, and the config has `online.store: redis://dinflow-valkey:6379/0`.
apiVersion: v1
kind: Service
metadata:
  name: dinflow-service
spec:
  selector: {app.kubernetes.io/name: dinflow-service}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dinflow-service
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: dinflow-service}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dinflow-service}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000}
      containers:
        - name: service
          image: dinflow
          command: [dinflow, serve, $(CONFIG_FILE)]
          args: [--host=0.0.0.0, --http-port=8080, "--upstream=dinflow-serving:8500"]
          envFrom: [{configMapRef: {name: dinflow-serving}}]
          env:
            - name: DINFLOW_TOKEN
              valueFrom: {secretKeyRef: {name: dinflow-service, key: token}}
            - name: DINFLOW_STORE_PASSWORD
              valueFrom: {secretKeyRef: {name: dinflow-service, key: password}}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 8Gi} # the first to start fills the store
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: dinflow}
