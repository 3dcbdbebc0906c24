"""Where two runs of a case first part ways, from the outlines of their calls that `core.agent_facts` makes."""

from collections.abc import Iterable
from itertools import zip_longest

from attestd.gate.case_results import CaseRun

_UNKNOWN = "?"


def first_difference(one: CaseRun, other: CaseRun, names: tuple[str, str]) -> str | None:
    """A phrase for people. None if either run does not show its calls.

    Two runs seldom word a thought or a summary alike, so free text is named only if nothing else differs.
    """
    if not (one.facts and other.facts):
        return None
    (calls, is_cut), (other_calls, is_other_cut) = _calls(one), _calls(other)
    are_arguments_known, reworded, withheld = True, None, set[str]()
    for number, (call, other_call) in enumerate(zip_longest(calls, other_calls), 1):
        if (call is None and is_cut) or (other_call is None and is_other_cut):
            break
        if call is None or other_call is None:
            return f"call {number}: only {names[call is None]} called {_parts(call or other_call)[0]}"
        (tool, arguments), (other_tool, other_arguments) = _parts(call), _parts(other_call)
        if tool != other_tool:
            return f"call {number}: {names[0]} called {tool}, {names[1]} called {other_tool}"
        # One report may have the checksum of an argument that the other withholds.
        withheld |= (hidden := {word for word in arguments | other_arguments if "=" not in word})
        hidden &= {word.partition("=")[0] for word in arguments} & {word.partition("=")[0] for word in other_arguments}
        if _UNKNOWN in arguments or _UNKNOWN in other_arguments:
            are_arguments_known = False
        elif differing := {word for word in arguments ^ other_arguments if word.partition("=")[0] not in hidden}:
            if exact := [word for word in differing if "=~" not in word]:
                return f"call {number}: {tool} differs in {_names(exact)}"
            reworded = reworded or f"call {number}: {tool} differs in the wording of {_names(differing)}"
    if reworded:
        return reworded
    if is_cut or is_other_cut or not are_arguments_known:
        return "no difference in the calls, as far as they are recorded"
    if withheld:
        return f"no difference found in the calls; not compared, as possible secrets: {_names(withheld)}"
    # Two values may share a checksum.
    return "no difference found in the calls" if calls else "neither called a tool"


def _names(arguments: Iterable[str]) -> str:
    return ", ".join(sorted({word.partition("=")[0].replace("*", "its arguments") for word in arguments}))


def _calls(run: CaseRun) -> tuple[list[str], bool]:
    """Those up to the first place where some may be missing, and whether there is such a place."""
    calls: list[str] = []
    for facts in run.facts:
        calls += facts.calls
        if facts.more_calls:
            return calls, True
    return calls, False


def _parts(call: str) -> tuple[str, set[str]]:
    tool, _, arguments = call.removesuffix(")").rpartition("(")
    return tool, set(filter(None, arguments.split(",")))
