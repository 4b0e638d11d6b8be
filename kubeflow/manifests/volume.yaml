# Logs, artifacts, reports and served versions. Its storage must support file locks, as NFS 4 does.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dinflow
spec:
  accessModes: [ReadWriteMany] # on a cluster of one node, ReadWriteOnce will do
  resources:
    requests:
      storage: 100Gi
