"""Reads a list of messages by the tables of every format."""

from collections.abc import Sequence
from typing import Any

from attestd.traces.messages import (
    ai_sdk,
    anthropic,
    bedrock,
    gemini,
    gemini_interactions,
    langchain,
    mini_swe_agent,
    ollama,
    openai_agents,
    openai_chat,
    openai_responses,
    opentelemetry,
    pydantic_ai,
    sharegpt,
)
from attestd.traces.messages.form import (
    FORMAT_REMEDY,
    SUMMARY,
    Call,
    Members,
    Message,
    TranscriptError,
    first,
    is_truncated,
    list_in,
    object_in,
    text_block,
)
from attestd.traces.messages.tagged_text import read_tagged_results, read_tags
from attestd.traces.messages.unknown import has_name_and_arguments, possible_call, snake_case
from attestd.wire.display import clip
from attestd.wire.trace import Gap

MESSAGE_FORMATS = [
    openai_chat.FORMAT,
    openai_responses.FORMAT,
    anthropic.FORMAT,
    gemini.FORMAT,
    ollama.FORMAT,
    opentelemetry.FORMAT,
    bedrock.FORMAT,
    langchain.FORMAT,
    gemini_interactions.FORMAT,
    openai_agents.FORMAT,
    pydantic_ai.FORMAT,
    ai_sdk.FORMAT,
    sharegpt.FORMAT,
    mini_swe_agent.FORMAT,
]
_ROLES = {name: role for each in MESSAGE_FORMATS for name, role in each.roles.items()}
_ITEMS = {kind: read for each in MESSAGE_FORMATS for kind, read in each.items.items()}
ITEM_TYPES = frozenset(_ITEMS)
_BLOCKS = _ITEMS | {kind: read for each in MESSAGE_FORMATS for kind, read in each.blocks.items()}
_UNTYPED_BLOCKS = {name: read for each in MESSAGE_FORMATS for name, read in each.untyped_blocks.items()}
_MEMBERS = {name: read for each in MESSAGE_FORMATS for name, read in each.members.items()}
_CONVERTERS = [each.convert for each in MESSAGE_FORMATS if each.convert]
_MARKS = frozenset(name for each in MESSAGE_FORMATS for name in each.marks)
_RESULT_BLOCKS = ("tool_result", "tool-result", "tool-approval-response")
INERT_MEMBERS = frozenset(name for each in MESSAGE_FORMATS for name in each.inert_members)
_READ_MEMBERS = frozenset({"role", "content", "parts", "name", "tool_name", "tool_call_id", *_MEMBERS})


def read_messages(messages: Any, name: str = "messages", is_reply: bool = False, start: int = 0) -> list[Message]:
    """A part that is not known becomes a gap of its message. Raises TranscriptError for a malformed known part.

    `name` is the list's name in gaps and errors, and `start` its first position there. `is_reply` says that the list
    is not meant to be a whole history.
    """
    if not isinstance(messages, list | tuple):
        raise TranscriptError(f"{name} must be a list")
    found: list[Message] = []
    users_calls: set[str | None] = set()
    has_history = is_reply
    for position, given in enumerate(messages, start):
        where = f"{name}[{position}]"
        try:
            members = given if isinstance(given, dict) else _members(given)
            if (read := _converted(members, where)) is None:
                message = _read(members, where)
                read = [message] if _keep_agents_part(message, members, users_calls) else []
        except TranscriptError as error:
            raise TranscriptError(f"{where}: {clip(str(error))}") from None
        for message in read:
            if message.compacts and not has_history:
                cause = f"{where} is a summary of messages that are not there"
                found.append(Message("unknown", gaps=[Gap(cause, SUMMARY.remedy)]))
            has_history |= message.role == "assistant"
            if not message.is_item or _stands_alone(message, found):
                found.append(message)
    mini_swe_agent.read_plain_fences(found)
    return found


def _members(given: Any) -> Members:
    match given:
        case [str(role), content] if role in _ROLES:  # LangChain takes such pairs
            return {"role": role, "content": content}
    return object_in(given)


def _type(members: Members) -> str | None:
    return None if members.get("type") is None else str(members["type"])


def _converted(given: Members, where: str) -> list[Message] | None:
    for convert in () if _MARKS.isdisjoint(given) else _CONVERTERS:
        if (messages := convert(given, lambda members: _read(members, where))) is not None:
            return messages
    return None


def _read(given: Members, where: str) -> Message:
    if _type(given) in _ITEMS and (not given.get("role") or given["type"] == "additional_tools"):
        return _read_item(given)
    return _read_message(given, where)


def _read_item(item: Members) -> Message:
    message = Message("tool", is_item=True)
    _ITEMS[item["type"]](message, item)
    if message.calls and not message.results:
        message.role = "assistant"
    return message


def _stands_alone(item: Message, found: list[Message]) -> bool:
    """Calls that follow the assistant's words, or each other, are added to that reply."""
    last = found[-1] if found else None
    if last and last.role == item.role == "assistant" and last.speaker == item.speaker and not item.repeats:
        last.calls += item.calls
        last.gaps += item.gaps
        last.omissions += item.omissions
        return False
    return bool(item.calls or item.results or item.compacts or item.gaps)


def _read_message(given: Members, where: str) -> Message:
    # Gemini leaves the user's role out.
    named = given.get("role") or ("user" if given.keys() <= {"role", "parts"} and given.get("parts") else None)
    role = _ROLES.get(str(named).lower())
    if role is None:
        problem = f"the unknown role {named!r}" if named else f"no role, and the type {given.get('type')!r}"
        return Message("unknown", gaps=[Gap(clip(f"{where} has {problem}"), FORMAT_REMEDY)])
    message, content, parts = Message(role), given.get("content"), given.get("parts")
    unread = {} if _READ_MEMBERS.issuperset(given) else {key: given[key] for key in given if key not in _READ_MEMBERS}
    if role == "tool" and not parts and not _wraps_results(content):
        failed = bool(given.get("is_error") or given.get("error")) or given.get("status") == "error"
        # tau2-bench, which says who asked for each call, has the call's id in `id`.
        call_id = given.get("id") if "requestor" in given and "tool_call_id" not in given else given.get("tool_call_id")
        if not (isinstance(content, str) and read_tagged_results(message, content, call_id)):
            message.add_result(call_id, first(given, "name", "tool_name"), content, failed)
        unread.pop("artifact", None)  # LangChain's place for the rest of a result
    elif isinstance(content, str) and not parts:
        message.text = content
    elif parts:
        _read_blocks(message, list_in(parts), f"{where}.parts")
        unread["content"] = content
    elif content:
        _read_blocks(message, content if isinstance(content, list) else [content], f"{where}.content")
    for key, read in _MEMBERS.items():
        if given.get(key):
            read(message, given[key])
    if message.text:
        if message.text.startswith(openai_agents.NESTED_HISTORY):
            return Message("unknown", omissions=[SUMMARY], retelling=message.text)
        read_tags(message, where)
    if unread:
        _note_unread(message, unread, where, message.calls)
        if role != "tool" and has_name_and_arguments(given):
            message.gaps.append(Gap(f"{where} itself has the shape of a call", FORMAT_REMEDY))
    if message.withheld and message.words and role in ("user", "assistant"):
        cause = message.gaps[0].cause if message.gaps else f"{where} has a text that was not recorded"
        message.gaps.append(Gap(cause, FORMAT_REMEDY, role))
    if unread.get("truncated") is True or (role == "assistant" and is_truncated(message.text or "")):
        message.gaps.append(Gap(f"{where} was truncated", "Record the whole message."))
        message.text, message.withheld = None, True
    return message


def _wraps_results(content: Any) -> bool:
    """A tool's message may hold result blocks in place of one result."""
    blocks = content if isinstance(content, list) else ()
    return any(isinstance(block, dict) and _type(block) in _RESULT_BLOCKS for block in blocks)


def _read_blocks(message: Message, blocks: list[Any], where: str) -> None:
    texts: list[str | None] = []
    for index, given in enumerate(blocks):
        block = {"type": "text", "text": given} if isinstance(given, str) else object_in(given)
        kind, unread = _type(block), {}
        if kind is None:
            block = {snake_case(key): value for key, value in block.items() if value is not None}
            readers = [_UNTYPED_BLOCKS[key] for key in block if key in _UNTYPED_BLOCKS]
            unread = {key: value for key, value in block.items() if key not in _UNTYPED_BLOCKS}
        else:
            readers = [_BLOCKS[kind]] if kind in _BLOCKS else []
            if readers == [text_block]:
                unread = {key: value for key, value in block.items() if key not in ("type", "text", "content")}
        texts += [read(message, block) for read in readers]
        if block and not readers:
            what = f"the unknown type {kind!r}" if kind else f"the unknown member {next(iter(given))!r}"
            message.gaps.append(Gap(clip(f"{where}[{index}] has {what}"), FORMAT_REMEDY))
            message.withheld = True
        elif unread:
            _note_unread(message, unread, f"{where}[{index}]")
    if said := [text for text in texts if text is not None]:
        # Every vendor's SDK joins the pieces of a reply with nothing between. A user's blocks are separate texts.
        message.text = ("" if message.role == "assistant" else "\n").join(said)


def _note_unread(message: Message, members: Members, where: str, read: Sequence[Call] = ()) -> None:
    if name := possible_call(members, read, INERT_MEMBERS):
        message.gaps.append(Gap(clip(f"{where}.{name} is not read, and could hold a call"), FORMAT_REMEDY))


def _keep_agents_part(message: Message, given: Members, users_calls: set[str | None]) -> bool:
    """Drops a simulated user's calls and their results. False if nothing else is left of the message."""
    if message.role == "user" and given.get("tool_calls"):
        if any(call.get("requestor", "user") != "user" for call in map(object_in, given["tool_calls"])):
            return True
        users_calls.update(call.id for call in message.calls)
        message.calls = []
        return bool(message.text or message.gaps)
    if message.role == "assistant":
        users_calls.clear()  # ids may repeat
    elif message.role == "tool" and not message.gaps and (users_calls or given.get("requestor") == "user"):
        return given.get("requestor") != "user" and any(result.id not in users_calls for result in message.results)
    return True
