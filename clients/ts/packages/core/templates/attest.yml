name: attest

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  attest:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      # The packages come from vendor/, so only the engine is installed here.
      # The name attestd on PyPI is someone else's. Set the repository variable to a git+https:// URL or a path.
      - name: Install attestd
        env:
          ATTESTD_SOURCE: ${{ vars.ATTESTD_SOURCE }}
        run: pip install "${ATTESTD_SOURCE:?set the repository variable ATTESTD_SOURCE}"

      - name: Install the project
        run: |
          if [ -f pnpm-lock.yaml ]; then corepack pnpm install --frozen-lockfile
          elif [ -f yarn.lock ]; then corepack yarn install --frozen-lockfile
          else npm ci; fi

      # From `attest calibrate --export`, for a policy with min_judge_agreement.
      - name: Import the judges' calibration
        run: if [ -f attest.calibration.json ]; then attest calibrate --import attest.calibration.json; fi

      # Vitest also fails for causes that no report shows, such as a coverage threshold, so its failure fails the job.
      - name: Test
        env:
          # The agent's model calls and the judges' scores come from the committed fixtures.
          ATTEST_RECORD: none
          # A pull request's code gets no key. On main, a check that no fixture answers may spend up to the budget.
          OPENAI_API_KEY: ${{ github.event_name == 'push' && secrets.OPENAI_API_KEY || '' }}
          ATTEST_BUDGET_USD: "1"
        run: npx --no -- vitest run --reporter=default --reporter=@attest-ai/vitest/reporter --outputFile.attest=attest-report.json

      # The report of the newest run on main that passed.
      - uses: actions/cache/restore@v5
        if: ${{ !cancelled() }}
        with:
          path: ${{ runner.temp }}/attest-baseline.json
          key: attest-baseline-${{ github.sha }}
          restore-keys: attest-baseline-

      - name: Gate
        if: ${{ !cancelled() }}
        run: |
          baseline="$RUNNER_TEMP/attest-baseline.json"
          if [ ! -f "$baseline" ]; then
            echo "::warning::No baseline from main is cached, so nothing is compared. A passing run on main saves one."
            printf '**No baseline from main is cached, so this run is compared only with itself.**\n\n' >> "$GITHUB_STEP_SUMMARY"
            baseline=attest-report.json
          fi
          attest baseline pin --tag main --report "$baseline"
          # Exit 2 means that there are only warnings.
          attest policy evaluate --policy attest.policy.yaml --report attest-report.json --baseline main > attest-policy.json || [ $? -eq 2 ]

      - name: Summary
        if: ${{ !cancelled() && hashFiles('attest-report.json') != '' }}
        run: |
          if [ -s attest-policy.json ]; then set -- --policy-result attest-policy.json; fi
          attest report annotations --report attest-report.json "$@"
          attest report summary --report attest-report.json "$@" >> "$GITHUB_STEP_SUMMARY"
          set --
          if [ -f "$RUNNER_TEMP/attest-baseline.json" ]; then set -- --baseline "$RUNNER_TEMP/attest-baseline.json"; fi
          attest view attest-report.json --out attest-report.html --no-open "$@"

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: attest-report
          path: |
            attest-report.json
            attest-report.html

      - name: Make this run the baseline
        if: ${{ github.event_name == 'push' }}
        run: cp attest-report.json "$RUNNER_TEMP/attest-baseline.json"
      - uses: actions/cache/save@v5
        if: ${{ github.event_name == 'push' }}
        with:
          path: ${{ runner.temp }}/attest-baseline.json
          key: attest-baseline-${{ github.sha }}
