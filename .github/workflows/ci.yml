name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  emulator:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install PyTorch's CPU build, which the script then finds
        # The default build brings several GB of CUDA, which is too much for this runner's disk.
        run: |
          python -m pip install --quiet uv
          torch=$(grep -Eo 'torch==[0-9.]+' .ci/run | head -n 1)
          for folder in .venv .venv-cupy; do
            python -m venv "$folder"
            uv pip install --quiet --python "$folder" --torch-backend cpu "$torch"
          done
      - run: bash .ci/run

  gpu:
    # A fork's code must never run on a self-hosted machine.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 200
    steps:
      - uses: actions/checkout@v4
      - name: Test, and resume the benchmark until it has every row (fails if there is no GPU)
        run: make gpu RESULTS=results ARGS=--finish
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gpu-results
          path: results
