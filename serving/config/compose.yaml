# TensorFlow Serving on the pushed versions. Set the model's name in models.config, then:
#
#   DINFLOW_SERVING_DIR=/path/to/runs/serving docker compose up
#
# With `--profile http`, the HTTP service and its store start too. Set `online.store` in the config
# to redis://valkey:6379/0, and DINFLOW_DIR, DINFLOW_CONFIG and DINFLOW_TOKEN.
services:
  serving:
    # No older than the TensorFlow that exported the model.
    image: tensorflow/serving:${TF_SERVING_VERSION:-2.21.0}
    command:
      - --model_config_file=/config/models.config
      - --model_config_file_poll_wait_seconds=30
      - --monitoring_config_file=/config/monitoring.config
      # Turn these two on only if every client pads its requests to the same sizes.
      # - --enable_batching=true
      # - --batching_parameters_file=/config/batching.config
    ports:
      - 127.0.0.1:8500:8500 # gRPC
      - 127.0.0.1:8501:8501 # REST and metrics
    volumes:
      - ${DINFLOW_SERVING_DIR:?set it to the absolute path of <workdir>/serving}:/models:ro
      - ./:/config:ro
    restart: unless-stopped
  service:
    profiles: [http]
    image: ${DINFLOW_IMAGE:-dinflow} # from kubeflow/Dockerfile
    entrypoint: [dinflow, serve]
    command:
      - /data/${DINFLOW_CONFIG:-dinflow.yaml}
      - --host=0.0.0.0
      - --http-port=8080
      - --upstream=serving:8500
    environment:
      DINFLOW_TOKEN: ${DINFLOW_TOKEN:-} # without one, the service does not start
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ${DINFLOW_DIR:-.}:/data # the config's folder, with its logs and its work folder
    depends_on: [serving, valkey]
    restart: unless-stopped
  valkey:
    profiles: [http]
    image: valkey/valkey:8.1
    # An event that was acknowledged is on the disk.
    command: [valkey-server, --appendonly, "yes", --appendfsync, always]
    volumes:
      - histories:/data
    restart: unless-stopped
volumes:
  histories:
