name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: '23 2 * * *'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: ${{ (github.event_name == 'push' || github.event_name == 'pull_request') && 45 || 180 }}
    container:
      image: debian:12
      # Docker's default filter refuses io_uring, and keeps the sanitizers from turning ASLR off.
      options: --init --security-opt seccomp=unconfined
    env:
      DEBIAN_FRONTEND: noninteractive
      CCACHE_DIR: /tmp/ccache
      CCACHE_MAXSIZE: 500M
    steps:
      # Without git, the checkout would be a plain copy, and the packaging checks need a repository.
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v4
        with:
          path: ${{ env.CCACHE_DIR }}
          key: ccache-${{ github.run_id }}
          restore-keys: ccache-
      - run: .ci/run
      - run: ./dev nightly
        if: ${{ !cancelled() && github.event_name != 'push' && github.event_name != 'pull_request' }}

  # The ports that .ci/run can only emulate or link.
  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: windows-latest, options: --vsenv -Dtests=true}
          - {os: macos-latest, options: -Dtests=true}
          - {os: ubuntu-24.04-arm, options: -During=disabled}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: '3.12'
      - run: pip install meson ninja
      - run: meson setup build/native ${{ matrix.options }}
      - run: meson compile -C build/native
      - run: meson test -C build/native --print-errorlogs --no-suite stress
      - run: meson devenv -C build/native --workdir . weir-stress --seconds 5
      - run: cmake -S . -B build/cmake
      - run: cmake --build build/cmake
