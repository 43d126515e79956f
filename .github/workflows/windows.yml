name: Windows

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  msvc:
    name: ${{ matrix.os }}, torch ${{ matrix.torch }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-2022, python: "3.10", torch: "2.5.1" }
          - { os: windows-2025, python: "3.12", torch: "2.14.1" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        run: python -m pip install ".[dev]" "torch==${{ matrix.torch }}" "cuda-toolkit[nvcc,cccl]==13.0.3" setuptools
      # No developer prompt is opened: finding Visual Studio is part of what is tested.
      - name: Doctor, from PowerShell
        shell: pwsh
        run: fatwood doctor
      - name: Tests, from cmd
        shell: cmd
        run: python -m pytest tests/windows
      # The steps below read torch's real headers with Microsoft's C++ library, which the Wine bench can't.
      - name: The example
        if: ${{ !cancelled() }}
        shell: pwsh
        run: fatwood run python examples/stale/demo.py
      - name: Two conformance releases
        if: ${{ !cancelled() }}
        shell: pwsh
        run: fatwood install --no-deps --no-binary "torchsort,torch-scatter" torchsort==0.1.10 torch-scatter==2.1.2
      - name: Their results, without fatwood
        if: ${{ !cancelled() }}
        shell: python
        run: |
          import torch, torch_scatter, torchsort

          values = torch.tensor([[8.0, 0.0, 5.0]])
          assert torchsort.soft_rank(values, regularization_strength=0.01).round().tolist() == [[3, 1, 2]]
          largest, places = torch_scatter.scatter_max(values[0], torch.tensor([0, 1, 1]))
          assert (largest.tolist(), places.tolist()) == ([8, 5], [0, 2])
