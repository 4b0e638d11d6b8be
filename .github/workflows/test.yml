name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        tfx: ["1.16", "1.21"]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      TFX: ${{ matrix.tfx }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes redis-server
      - run: make lint
      - run: make test

  images:
    strategy:
      fail-fast: false
      matrix:
        target: [cpu, gpu]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: docker build -f kubeflow/Dockerfile --target ${{ matrix.target }} -t dinflow .
      - run: docker run --rm dinflow dinflow demo

  tensorflow-serving:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make install
      # Without Docker the protocol tests would skip the official image, not fail.
      - run: docker info
      - run: .venv/bin/pytest tests/serving
