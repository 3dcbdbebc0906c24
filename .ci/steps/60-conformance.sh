# Black-box protocol tests, kept outside the project. They run when they are beside it.
if [ -d ../shared/conformance ]; then
  ENGINE=attest-engine pytest -q -n auto -p no:asyncio ../shared/conformance
fi
