# actionlint, with shellcheck for the steps' scripts. Without it the test of our workflows skips.
if ! command -v actionlint >/dev/null; then
  micromamba create --quiet --yes --prefix "$PWD/.venv-actionlint" --override-channels --channel conda-forge actionlint shellcheck
  export PATH="$PATH:$PWD/.venv-actionlint/bin"
fi
