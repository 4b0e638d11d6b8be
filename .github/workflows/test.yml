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
        include:
          - {os: ubuntu-22.04, tfx: "1.16"}
          - {os: ubuntu-24.04, tfx: "1.21"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      TFX: ${{ matrix.tfx }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint
      - run: make test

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
