# TensorFlow Serving on the pushed versions. It follows pushes and rollbacks by itself.
apiVersion: v1
kind: Service
metadata:
  name: dinflow-serving
spec:
  selector: {app.kubernetes.io/name: dinflow-serving}
  ports:
    - {name: grpc, port: 8500, appProtocol: grpc}
    - {name: http, port: 8501}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dinflow-serving
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: dinflow-serving}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dinflow-serving}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000}
      containers:
        - name: serving
          image: tensorflow/serving:2.21.0 # no older than the TensorFlow that exports the model
          envFrom: [{configMapRef: {name: dinflow-serving}}]
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: http, containerPort: 8501}
          # The status call answers 200 while a version is still loading, or has failed to load,
          # so the probe reads the state. The image has bash but no curl.
          readinessProbe:
            exec:
              command:
                - bash
                - -c
                - >-
                  exec 3<>/dev/tcp/127.0.0.1/8501 &&
                  printf 'GET /v1/models/%s HTTP/1.0\r\n\r\n' "$MODEL_NAME" >&3 &&
                  grep -q '"state": *"AVAILABLE"' <&3
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi} # two versions are in memory during a swap
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /data, readOnly: true}]
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: dinflow, readOnly: true}
