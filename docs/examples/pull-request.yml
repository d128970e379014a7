# Fuzz a pull request for five minutes, against the commit that it would be merged into.
name: tilefuzz gate

on:
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
          submodules: recursive
      - uses: actions/checkout@v4
        with:
          path: old
          ref: ${{ github.event.pull_request.base.sha }}
          submodules: recursive
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install tilefuzz
        # Set this variable to the git URL that you get tilefuzz from, with a tag or a commit.
        env:
          TILEFUZZ_URL: ${{ vars.TILEFUZZ_URL }}
        run: pip install "git+$TILEFUZZ_URL"
      - name: Build the compiler twice
        run: |
          for build in old new; do
            python -m venv "$build-env"
            "$build-env/bin/pip" install "./$build"
          done
      - name: Fuzz
        run: >-
          tilefuzz fuzz --target tilelang --time 5m --first
          --python new-env/bin/python --baseline old-env/bin/python
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('tilefuzz-gate/summary.md') != '' }}
        run: cat tilefuzz-gate/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ failure() }}
        with:
          name: tilefuzz-gate
          path: tilefuzz-gate
