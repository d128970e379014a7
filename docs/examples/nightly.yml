# A campaign every night. The cache carries its folder from one night to the next, so only news fails the job.
name: tilefuzz nightly

on:
  schedule:
    - cron: "0 1 * * *"
  workflow_dispatch:

concurrency: tilefuzz-nightly

permissions:
  contents: read

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install tilefuzz
        # Set this variable to the git URL that you get tilefuzz from, with a tag or a commit.
        env:
          TILEFUZZ_URL: ${{ vars.TILEFUZZ_URL }}
        run: pip install "git+$TILEFUZZ_URL"
      - name: Build the compiler
        run: |
          python -m venv build/venv
          build/venv/bin/pip install . numpy ml_dtypes
      - uses: actions/cache/restore@v4
        with:
          path: night
          key: tilefuzz-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: tilefuzz-
      - name: Fuzz
        run: tilefuzz fuzz --target tvm --python build/venv/bin/python --time 5h --out night --corpus corpus
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: night
          key: tilefuzz-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Show the summary
        if: always()
        run: cat night/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: tilefuzz-report
          path: |
            night/report.html
            night/junit.xml
            night/findings
