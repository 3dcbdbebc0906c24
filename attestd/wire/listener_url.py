"""How a process tells that an address is that of our own capture or replay."""

import re

is_listener_url = re.compile(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/(?:openai/v1|anthropic|gemini)/?").fullmatch
# After a vendor's variable's name, this names the variable that holds its earlier value, if it had one.
BEFORE_LISTENER = "_BEFORE_ATTEST"
# What a replay gives an SDK that wants a key. A judge takes it for none.
PLACEHOLDER_KEY = "attest-replay-placeholder"
