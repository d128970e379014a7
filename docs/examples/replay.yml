# Hold every pull request to the corpus, on four machines.
name: tilefuzz replay

on:
  pull_request:

permissions:
  contents: read

jobs:
  replay:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install tilefuzz
        # Set this variable to the git URL that you get tilefuzz from, with a tag or a commit.
        env:
          TILEFUZZ_URL: ${{ vars.TILEFUZZ_URL }}
        run: pip install "git+$TILEFUZZ_URL" pytest pytest-xdist
      - name: Build the compiler
        run: |
          python -m venv build/venv
          build/venv/bin/pip install . numpy ml_dtypes
      - name: Replay
        run: >-
          pytest -n auto corpus
          --tilefuzz-target tvm
          --tilefuzz-python=build/venv/bin/python
          --tilefuzz-shard ${{ matrix.shard }}/4
