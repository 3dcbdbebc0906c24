"""The names and phrases by which frameworks and side calls show themselves in traffic."""

import re
from typing import Any

from attestd.traces.traffic.streams import parsed

# Another agent's turns, retold for the one that takes over: Google ADK and the OpenAI Agents SDK.
_RETELLING = re.compile(r"\s*(?:For context(?::|, here is the conversation so far)|<CONVERSATION HISTORY>)")
_FRAMEWORK_OPENING = re.compile(
    r"\s*(?:Continue processing previous requests as instructed|Handle the requests as specified in the System"  # ADK
    r"|Your previous response failed the application's validation|Validation feedback:|This is file \w+:"
    r"|<(pyai:\w+)(?s:.*)</\1>\s*\Z"  # Pydantic AI
    r"|Validation Error found:|Correct your JSON ONLY RESPONSE|Recall the function correctly"  # Instructor
    r"|Observation:|<<<BEGIN_SYSTEM_INSTRUCTION>>>)"
)
# Pydantic AI and LangChain
_FRAMEWORK_ENDINGS = ("Fix the errors and try again.", "Please fix your mistakes.")
_REMINDER_START, _REMINDER_END = "<system-reminder>", "</system-reminder>"
_DOUBTFUL = re.compile(
    r"(?i)\A\W*(?:here is a |this is a )?summary of (?:the |our )?(?:\w+ )?conversation"
    r"|\AThis session is being continued|<pyai:|\bnot (?:a message )?from the user\b"
    r"|\bvalidation errors?\b|\b(?:not |in)valid JSON\b|\byour (?:last |previous )?(?:answer|output|reply|response)"
    r" (?:was|is|did|could) ?(?:not|invalid|rejected)"
)
_HANDOFF = re.compile(r"(?i)(?:transfer|hand_?off|hand_?over)(?:_back)?(?:_to_(.+))?")
# Pydantic AI, Google ADK, the Vercel AI SDK, LiteLLM, smolagents and the Claude Agent SDK. Pydantic AI names a
# function that gives the output in lower case, and that one does run.
_OUTPUT_TOOL = re.compile(
    r"final_result(?:_[A-Z]\w*)?|set_model_response|json|json_tool_call|final_answer|StructuredOutput"
)
# LangChain names its output tool after the schema, so a real tool could have the same name.
_SCHEMA_NAME = re.compile(r"[A-Z][A-Za-z0-9]*|extract(?:-\d+)?|final_result_\w+|response_format\w*")
_OUTPUT_RECEIPTS = ("Final result processed.", "Returning structured response:")
_TITLE_JOB = re.compile(
    r"(?i)\b(?:write|generate|create|suggest|give|make|produce|provide|return|reply|respond|come up)\b[^.\n]{0,60}"
    r"\btitles?\b|\btitle (?:for|of)? ?(?:this|the) (?:following )?(?:chat|conversation|thread)|\btitle generator"
)
_VERDICT_JOB = re.compile(
    r"(?i)\b(?:guardrail|moderat(?:e|ion|or)\b|classif(?:y|ier)|rout(?:e|er)\b|unsafe\b|jailbreak"
    r"|(?:check|decide|determine|judge|evaluate|assess|say) (?:if|whether|which)\b|is (?:this|it) [^.\n]{0,40}\bsafe\b)"
)
_SUMMARY_JOB = re.compile(r"(?i)\bsummar(?:y|i[sz]e)\b")
_LONGEST_TITLE = 100
_MOST_VERDICT_WORDS = 3


def is_retelling(text: str) -> bool:
    return bool(_RETELLING.match(text))


def users_part(text: str) -> str | None:
    """A message in the user's role without what a framework wrote. None if that is all of it."""
    if _FRAMEWORK_OPENING.match(text) or text.rstrip().endswith(_FRAMEWORK_ENDINGS):
        return None
    said, *reminders = text.split(_REMINDER_START)
    if not reminders:
        return text
    return (said + "".join(each.partition(_REMINDER_END)[2] for each in reminders)).strip() or None


def is_doubtful(text: str) -> bool:
    """It reads like a summary or a program's complaint, though a person could have written it."""
    return bool(_DOUBTFUL.search(text))


def is_handoff(tool: str) -> bool:
    return bool(_HANDOFF.fullmatch(tool)) and tool.lower() != "transfer"


def handoff_target(tool: str, args: Any, result: Any) -> str:
    named = _HANDOFF.fullmatch(tool)
    if named and named[1] not in (None, "agent"):
        return named[1]
    for members, name in ((args, "agent_name"), (args, "to_agent"), (result, "assistant")):
        if isinstance(members, dict) and isinstance(target := members.get(name), str) and target.strip():
            return target
    return f"after_{tool}"


def is_output_tool(tool: str) -> bool:
    return bool(_OUTPUT_TOOL.fullmatch(tool))


def may_be_output_tool(tool: str) -> bool:
    return bool(_SCHEMA_NAME.fullmatch(tool))


def is_output_receipt(result: Any) -> bool:
    """Whether it is what a framework answers to the call that gave the run's output."""
    if isinstance(result, dict) and len(result) == 1:
        [result] = result.values()
    return isinstance(result, str) and result.startswith(_OUTPUT_RECEIPTS)


def names_a_side_job(instructions: str) -> bool:
    return any(job.search(instructions) for job in (_TITLE_JOB, _VERDICT_JOB, _SUMMARY_JOB))


def is_side_job(instructions: str, reply: str, has_tools: bool) -> bool:
    """Whether a title or a verdict was asked for, and the reply has the form of one."""
    value = parsed(reply)
    if has_tools:
        is_verdict = isinstance(value, dict) and any(isinstance(member, bool) for member in value.values())
        return is_verdict and bool(_VERDICT_JOB.search(instructions))
    is_object, reply = isinstance(value, dict), reply.strip()
    if (is_object or (len(reply) <= _LONGEST_TITLE and "\n" not in reply)) and _TITLE_JOB.search(instructions):
        return True
    return (is_object or len(reply.split()) <= _MOST_VERDICT_WORDS) and bool(_VERDICT_JOB.search(instructions))
