# Posts only those comments of an AI reviewer that the diff backs up.
# Copy this to .github/workflows/, and set the repository variable ATTESTD_SOURCE to a git+ URL of attestd.
name: code review
on: pull_request
permissions:
  contents: read
  pull-requests: write

jobs:
  review:
    # A fork's run gets no secrets, and cannot post.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          # Comments name lines of the pull request's own commit, not of GitHub's trial merge.
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install
        env:
          ATTESTD_SOURCE: ${{ vars.ATTESTD_SOURCE }}
        run: pip install "$ATTESTD_SOURCE"
      - name: Run your reviewer
        # It writes a JSON list of {"path", "line", "body"}. To use the built-in one, drop this step and --outputs.
        run: your-reviewer > "$RUNNER_TEMP/comments.json"
      - name: Check the comments
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ATTEST_BUDGET_USD: "1"
        run: >-
          attest review --base "origin/$GITHUB_BASE_REF"
          --outputs "$RUNNER_TEMP/comments.json" --github-review "$RUNNER_TEMP/review.json"
      - name: Post the kept ones
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh api --silent "repos/$GITHUB_REPOSITORY/pulls/$NUMBER/reviews" --input "$RUNNER_TEMP/review.json"
