"""How a process tells that a vendor's base URL variable points at our own capture listener."""

import re

is_listener_url = re.compile(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/(?:openai/v1|anthropic|gemini)/?").fullmatch
# After such a variable's name, this names the variable that holds its earlier value, if it had one.
BEFORE_LISTENER = "_BEFORE_ATTEST"
