"""The parts of jsonrpcserver that we use.

Its `__init__` loads an HTTP server and the jsonschema package, a sixth of our start-up time, for features that we
replace. So the package is registered without running that file, and only its dispatcher is imported.
"""

import sys
from importlib.util import find_spec, module_from_spec

if "jsonrpcserver" not in sys.modules and (_package := find_spec("jsonrpcserver")):
    sys.modules["jsonrpcserver"] = module_from_spec(_package)

from jsonrpcserver.async_dispatcher import call
from jsonrpcserver.dispatcher import get_method
from jsonrpcserver.request import Request
from jsonrpcserver.result import Error, Result, SuccessResult
from oslash.either import Left, Right

__all__ = ["Error", "Left", "Request", "Result", "Right", "SuccessResult", "call", "get_method"]
