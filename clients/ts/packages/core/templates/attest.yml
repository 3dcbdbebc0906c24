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
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      # Set the repository variable ATTESTD_SOURCE to where you get attestd: git+https://HOST/attestd.git@TAG, or a path.
      - name: Install the engine
        env:
          ATTESTD_SOURCE: ${{ vars.ATTESTD_SOURCE }}
        run: pip install "${ATTESTD_SOURCE:?set this repository variable to the git URL or path of attestd}"

      - name: Install the project
        run: npm ci

      # Vitest also fails for causes that no report shows, such as a coverage threshold, so its failure fails the job.
      - name: Test
        run: npx --no -- vitest run --reporter=default --reporter=@attest-ai/vitest/reporter --outputFile.attest=attest-report.json

      # Exit code 2 means warnings only.
      - name: Gate
        if: ${{ !cancelled() }}
        run: attest policy evaluate --policy attest.policy.yaml --report attest-report.json > attest-policy.json || [ $? -eq 2 ]

      - name: Summarize
        if: ${{ !cancelled() && hashFiles('attest-report.json') != '' }}
        run: |
          set -- --report attest-report.json
          if [ -s attest-policy.json ]; then set -- "$@" --policy-result attest-policy.json; fi
          attest report annotations "$@"
          attest report summary "$@" >> "$GITHUB_STEP_SUMMARY"
