# The single-file engine must work where there is no Python.
release=$(mktemp -d)
python deploy/release.py build --base-url https://releases.invalid/attestd --out "$release"
built=$(echo "$release"/attest-engine-*)
BUILT_ENGINE=$built pytest -q tests/daemon/test_built_engine.py
if [ -d ../shared/conformance ]; then
  ENGINE="env PATH=/nonexistent TMPDIR=$release $built" pytest -q -n auto -p no:asyncio ../shared/conformance/test_session.py
fi
rm -rf "$release"
