# One daemon serves every test worker, and only its step is given the key.
# Copy this to .github/workflows/, and set the repository variable ATTESTD_SOURCE to a path or git+ URL of attestd.
name: agent tests
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        env:
          ATTESTD_SOURCE: ${{ vars.ATTESTD_SOURCE }}
        run: pip install "$ATTESTD_SOURCE" pytest pytest-xdist
      - name: Start the daemon
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ATTEST_BUDGET_USD: "2"
        run: |
          export ATTEST_SOCKET="$RUNNER_TEMP/attestd.sock"
          echo "ATTEST_SOCKET=$ATTEST_SOCKET" >> "$GITHUB_ENV"
          attestd serve > "$RUNNER_TEMP/attestd.log" 2>&1 &
          echo "ATTESTD_PID=$!" >> "$GITHUB_ENV"
          timeout 30 sh -c 'until attestd status > /dev/null 2>&1; do sleep 0.2; done'
      - name: Test
        run: python -m pytest -n auto --attest-strict --attest-report attest-report.json
      - name: Show the spend and stop the daemon
        if: always()
        run: |
          cat "$RUNNER_TEMP/attestd.log"
          attestd status
          kill "$ATTESTD_PID"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: attest-report
          path: attest-report.json
