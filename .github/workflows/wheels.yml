name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [.github/workflows/wheels.yml, MANIFEST.in, pyproject.toml, setup.py, "pyx/**", "tests/install/**"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sources:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/setup-python@v6
        with: { python-version-file: .python-version }
      - run: pip install build && python -m build --sdist --outdir sources
      # KenLM is under the LGPL, so its source goes out with its wheels.
      - run: pip download --no-deps --no-binary kenlm --dest sources kenlm==0.3.0
      - uses: actions/upload-artifact@v6
        with: { name: sources, path: sources }

  wheels:
    name: ${{ matrix.platform.name }}, Python ${{ matrix.python }}
    needs: sources
    runs-on: ${{ matrix.platform.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        python: ["3.14", "3.15"]
        platform:
          - { name: manylinux_x86_64, runner: ubuntu-24.04 }
          - { name: manylinux_aarch64, runner: ubuntu-24.04-arm }
          - { name: macosx_arm64, runner: macos-15 }
    env:
      VERSION: ${{ matrix.python }}
      PLATFORM: ${{ matrix.platform.name }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v7
        with: { name: sources, path: sources }
      - run: pip install 'cibuildwheel~=4.4'

      # From the sdist, so that a file that it lacks fails the build.
      - name: Build loglin
        run: cibuildwheel --only "cp${VERSION/./}-$PLATFORM" --output-dir wheels sources/loglin-*.tar.gz
      # Python 3.14 takes the wheels of ufal-kenlm from PyPI.
      - name: Build KenLM
        if: matrix.python == '3.15'
        env:
          # The C++ file that KenLM ships compiles only up to Python 3.12.
          CIBW_BEFORE_BUILD: pip install Cython && cython --cplus {package}/python/kenlm.pyx
        run: cibuildwheel --only "cp${VERSION/./}-$PLATFORM" --output-dir wheels sources/kenlm-*.tar.gz
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.platform.name }}-python${{ matrix.python }}
          path: wheels

      # PyTorch takes gigabytes, so one Python stands for the others.
      - name: Run the demo and each extra, with no compiler
        run: tests/install/check.sh wheels audio graph mpich plot ${{ matrix.python == '3.14' && 'encoder' || '' }}
      - name: Test the installed kernels
        run: |
          pip install wheels/*.whl hypothesis kaldi-io pytest pytest-xdist
          pytest -q -n auto tests/{decode,features,kaldi,lattice,linear,lm,recorded,scoring,stored}

  release:
    if: github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
      - name: Draft a release, with an archive for each platform and Python
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          for folder in wheels-*; do
            tar -czf "loglin-$folder.tar.gz" --transform "s/^$folder/wheels/" "$folder"
          done
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." loglin-wheels-*.tar.gz sources/*
