apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow # where the pipeline's tasks run
resources:
  - volume.yaml
  - shell.yaml
  - metadata.yaml
  - serving.yaml
  - service.yaml
  - valkey.yaml
images:
  - name: dinflow
    newName: registry.example.com/dinflow
    newTag: "1"
configMapGenerator:
  - name: dinflow-serving
    literals:
      - MODEL_NAME=shop # the config's `name`
      - CONFIG_FILE=/data/shop.yaml # for the HTTP service
      - MODEL_BASE_PATH=/data/runs/serving # <workdir>/serving, on the volume
