# Runs the project's checks on every push to main and every pull request.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container: debian:bookworm # the packages that .ci/run installs have Debian 12's names
    timeout-minutes: 60
    steps:
      # Without git, the checkout is a plain folder, and the checks list their files with git.
      - run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates python3
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
