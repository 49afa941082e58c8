name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    name: ${{ matrix.plugin }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        plugin: [cpu, vulkan]
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2022]
        include:
          - { plugin: cpu, os: macos-15 }
          - { plugin: openvino, os: ubuntu-24.04 }
          - { plugin: qnn, os: ubuntu-24.04 }
          - { plugin: qnn, os: ubuntu-24.04-arm }
          - { plugin: qnn, os: windows-11-arm }
          - { plugin: metal, os: macos-15 }
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/wheel
        with:
          plugin: ${{ matrix.plugin }}

  # Every architecture from Turing to Blackwell takes hours.
  cuda:
    name: cuda on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2022]
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/wheel
        with:
          plugin: cuda
