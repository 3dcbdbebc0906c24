# The single-file engine must work where there is no Python.
release=$(mktemp -d)
python deploy/release.py build --base-url https://releases.invalid/attestd --extras mcp --out "$release"
built=$(echo "$release"/attest-engine-*)
BUILT_ENGINE=$built pytest -q tests/daemon/test_built_engine.py
if [ -d ../shared/conformance ]; then
  ENGINE="env PATH=/nonexistent TMPDIR=$release $built" pytest -q -n auto -p no:asyncio ../shared/conformance/test_session.py
fi

# Its checksum must reach a wheel, also one that is built from the source archive.
git clone -q . "$release/source"
cp "$release/engine-checksums.json" "$release/source/clients/python/attest/"
uv build --quiet --out-dir "$release" "$release/source"
python -m zipfile -l "$release"/*.whl | grep attest/engine-checksums.json
rm -rf "$release"
