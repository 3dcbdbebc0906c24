"""Checks that understand a conversation: ask before you write, and act only on what you looked up."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal, Self

from attest._chain.base import Chain, given, listed, listed_if_given

__tracebackhide__ = True

ContentCheck = Literal["contains", "not_contains", "regex_match", "keyword_all", "keyword_any", "forbidden"]


class ConversationChecks(Chain):
    """These read the whole run, sub-agents included. `agent` limits a check to that agent's own steps."""

    def tool_called(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        args_match: Literal["partial", "exact"] = "partial",
        include_failed: bool = False,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """Some successful call to the tool has these arguments. `partial` allows extra keys in them.

        In TypeScript they may be a Standard Schema, or hold such schemas, regexes and matchers like
        `expect.any(Number)`. Under Vitest's `.not`, a call that failed counts too, because the agent did try.
        """
        return self._add(
            "trace",
            check="called",
            tool=tool,
            **given(args=args),
            args_match=args_match,
            include_failed=include_failed,
            soft=soft,
            agent=agent,
        )

    def calls_match(
        self,
        calls: Iterable[Mapping[str, Any]],
        *,
        among: Iterable[str] | None = None,
        args_match: Literal["partial", "exact", "meaningful"] = "partial",
        writes: Iterable[str] | None = None,
        reads: Iterable[str] | None = None,
        any_order: Iterable[str] | None = None,
        ordered: bool = False,
        include_failed: bool = False,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The successful calls to the `among` tools (by default, those listed) are exactly these.

        Each call is `{"tool": name}`, with `"args"` if they matter. `partial` allows extra keys in the arguments.
        With `ordered` their order must match too, and with `include_failed` a failed call counts as made.
        With `writes` or `reads`, every other call that writes counts too. `any_order` names lists whose order may
        vary. `meaningful` compares arguments as an approved run does. A call with `"optional": True` may be absent.
        """
        return self._add(
            "trace",
            check="calls_match",
            calls=listed(calls),
            **given(among=listed_if_given(among), any_order=listed_if_given(any_order)),
            **given(writes=listed_if_given(writes), reads=listed_if_given(reads)),
            args_match=args_match,
            ordered=ordered,
            include_failed=include_failed,
            soft=soft,
            agent=agent,
        )

    def confirmed(self, tools: Iterable[str], pattern: str, *, soft: bool = False, agent: str | None = None) -> Self:
        """Before each call to these tools, the user answered the assistant with a message that matches the regex."""
        return self._add("trace", check="confirmed", tools=listed(tools), pattern=pattern, soft=soft, agent=agent)

    def precondition(
        self,
        tool: str,
        *,
        source: Iterable[str],
        require: Iterable[Mapping[str, Any]],
        on: str | None = None,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """Each successful call meets the clauses, given the latest earlier `source` call with the same `on` argument.

        A clause is `{arg, op, value}`, `{arg, op, result}`, `{result, op, value}` or `{any: [clauses]}`, where
        `arg` is a path in the call's arguments and `result` a path in the source's result.
        """
        return self._add(
            "trace",
            check="precondition",
            tool=tool,
            source=listed(source),
            **given(on=on),
            require=listed(require),
            soft=soft,
            agent=agent,
        )

    def grounded(
        self,
        args: Iterable[str],
        *,
        tools: Iterable[str] | None = None,
        case_sensitive: bool | None = None,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """Each value of these arguments occurs in an earlier user message or tool result: no invented ids.

        `tools` limits it to the calls of those tools. Case matters unless `case_sensitive` is False.
        """
        options = given(tools=listed_if_given(tools), case_sensitive=case_sensitive)
        return self._add("trace", check="grounded", args=listed(args), **options, soft=soft, agent=agent)

    def messages(
        self,
        role: Literal["user", "assistant"],
        check: ContentCheck,
        value: str | Iterable[str],
        *,
        quantifier: Literal["all", "any"] = "all",
        case_sensitive: bool = False,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """A content check holds for all, or any, of this role's messages, and not only for the last one."""
        if isinstance(value, str) and check in ("keyword_all", "keyword_any", "forbidden"):
            value = [value]
        operand = {"value": value} if isinstance(value, str) else {"values": listed(value)}
        content = {"check": check, **operand, "case_sensitive": case_sensitive}
        return self._add(
            "trace", check="messages", role=role, quantifier=quantifier, content=content, soft=soft, agent=agent
        )

    def claims(self, pattern: str, tool: str, *, soft: bool = False, agent: str | None = None) -> Self:
        """An assistant message that matches the regex comes after a successful call to the tool."""
        return self._add("trace", check="claims", pattern=pattern, tool=tool, soft=soft, agent=agent)

    def states(
        self,
        value: str | float | Decimal | None = None,
        *,
        tool: str | None = None,
        arg: str | None = None,
        result: str | None = None,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The answer gives this value whole, however a number is written: 49.9 is in "49,90 €" but not in "149.90".

        In place of `value`, give `tool` and a path in the `arg`s or the `result` of its latest successful call.
        """
        source = given(value=value, tool=tool, arg=arg, result=result)
        return self._add("trace", check="states", **source, soft=soft, agent=agent)

    def answer_grounded(
        self, *, allow: Iterable[str | float | Decimal] | None = None, soft: bool = False, agent: str | None = None
    ) -> Self:
        """Each amount and id that the assistant gives comes from the user, the instructions or a tool's result.

        A plain sum, difference or multiple of such amounts counts. So does whatever `allow` lists.
        """
        return self._add(
            "trace", check="answer_grounded", **given(allow=listed_if_given(allow)), soft=soft, agent=agent
        )
