name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: rust:1.95-bookworm
      # The tests use perf_event, ptrace and namespaces.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: taiki-e/install-action@v2
        with:
          tool: cargo-deny@0.19.0
      - run: .ci/run
      - run: cargo deny check advisories
