# The adapters against the real frameworks, which are too heavy for `make setup`.
# tests/adapters/conftest.py switches their telemetry off.
test_frameworks() {
  local python=".venv-$1/bin/python"
  uv venv --quiet --allow-existing --python .venv/bin/python ".venv-$1"
  uv pip install --quiet --python "$python" --editable . hypothesis pytest pytest-asyncio pytest-timeout \
    --requirements "tests/adapters/requirements/$1.txt"
  # A framework that is installed but cannot be imported must fail here, not skip.
  FRAMEWORKS_REQUIRED=1 "$python" -m pytest -q --disable-warnings "${@:2}"
}
# The TypeScript tutorial is among the Python tests, and needs these too.
npm install --prefix clients/ts/test/adapters --no-package-lock --no-audit --loglevel=error
test_frameworks frameworks tests/adapters --ignore tests/adapters/test_crewai.py --ignore tests/adapters/test_continuous.py
test_frameworks crewai tests/adapters/test_crewai.py

(
  cd clients/ts
  [ -d node_modules ] || npm ci --no-audit --loglevel=error
  npx tsc --project test/adapters
  npx vitest run --config test/adapters/vitest.config.js
)
