# The image of every task. From the repository's root:
#
#   docker build -f kubeflow/Dockerfile -t dinflow .
#   docker build -f kubeflow/Dockerfile --target gpu -t dinflow-gpu .

# TFX 1.21 needs glibc 2.39 or later, which Debian 13 has.
FROM python:3.11-slim-trixie AS libraries
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/dinflow PATH=/opt/dinflow/bin:$PATH
RUN pip install --no-cache-dir uv && uv venv /opt/dinflow && useradd --create-home --uid 1000 dinflow
COPY requirements/tfx-1.21.txt /opt/lock.txt
RUN uv pip sync /opt/lock.txt

FROM libraries AS wheel
COPY . /src
RUN uv build --wheel --out-dir /dist /src

# CUDA and cuDNN come as wheels, in the versions that the locked TensorFlow asks for.
FROM libraries AS gpu
RUN uv pip install --constraint /opt/lock.txt 'tensorflow[and-cuda]'
# TensorFlow 2.21 finds the other wheels by itself.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/opt/dinflow/lib/python3.11/site-packages/nvidia/cusolver/lib
RUN --mount=from=wheel,source=/dist,target=/dist uv pip install --no-deps /dist/*.whl
USER 1000:1000
WORKDIR /home/dinflow
CMD ["dinflow", "--help"]

FROM libraries AS cpu
RUN --mount=from=wheel,source=/dist,target=/dist uv pip install --no-deps /dist/*.whl
USER 1000:1000
WORKDIR /home/dinflow
CMD ["dinflow", "--help"]
