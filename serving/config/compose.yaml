# TensorFlow Serving on the pushed versions. Set the model's name in models.config, then:
#
#   DINFLOW_SERVING_DIR=/path/to/runs/serving docker compose up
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
