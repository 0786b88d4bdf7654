name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: debian:12
      # Docker's default filter refuses io_uring, and keeps the sanitizers from turning ASLR off.
      options: --init --security-opt seccomp=unconfined
    env:
      DEBIAN_FRONTEND: noninteractive
    steps:
      # Without git, the checkout would be a plain copy, and the packaging checks need a repository.
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the packaging checks build an earlier release
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
