"""Checks of what the agent said: schemas, text, similarity and judges."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from attest._chain.base import Chain, given, listed, listed_if_given, target_members

__tracebackhide__ = True

Schema = Mapping[str, Any] | bool
Threshold = float | Literal["dynamic"]

_MESSAGE = "output.message"


class OutputChecks(Chain):
    """A `target` is `output.KEY`, `steps[?name=='NAME'].args.KEY` or `steps[?name=='NAME'].result.KEY`.

    With `if_present`, a step target passes when there is no such step. `agent` limits a step target, or a judge's
    `conversation`, to that agent's own steps. Case is ignored unless `case_sensitive`.
    """

    def output_matches_schema(self, schema: Schema) -> Self:
        """`output["structured"]` is valid against this JSON Schema."""
        return self._add("schema", target="output.structured", schema=schema)

    def output_field_matches_schema(self, field: str, schema: Schema) -> Self:
        """This field of the output (a dotted path) is valid against the JSON Schema."""
        return self._add("schema", target=f"output.{field}", schema=schema)

    def tool_args_match_schema(
        self, tool_name: str, schema: Schema, *, if_present: bool = False, agent: str | None = None
    ) -> Self:
        """The arguments of every call to the tool are valid. It must be called, unless `if_present`."""
        return self._add(
            "schema", **target_members(f"steps[?name=='{tool_name}'].args", if_present), schema=schema, agent=agent
        )

    def tool_result_matches_schema(
        self, tool_name: str, schema: Schema, *, if_present: bool = False, agent: str | None = None
    ) -> Self:
        """The result of every call to the tool is valid. It must be called, unless `if_present`."""
        return self._add(
            "schema", **target_members(f"steps[?name=='{tool_name}'].result", if_present), schema=schema, agent=agent
        )

    def output_contains(
        self,
        value: str,
        *,
        case_sensitive: bool = False,
        soft: bool = False,
        target: str = _MESSAGE,
        if_present: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The message contains this text."""
        return self._content(
            target, if_present, check="contains", value=value, case_sensitive=case_sensitive, soft=soft, agent=agent
        )

    def content_contains(
        self,
        target: str,
        value: str,
        *,
        case_sensitive: bool = False,
        soft: bool = False,
        if_present: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The target, such as `steps[?name=='search'].result`, contains this text."""
        return self.output_contains(
            value, case_sensitive=case_sensitive, soft=soft, target=target, if_present=if_present, agent=agent
        )

    def output_not_contains(
        self,
        value: str,
        *,
        case_sensitive: bool = False,
        soft: bool = False,
        target: str = _MESSAGE,
        if_present: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The message does not contain this text."""
        return self._content(
            target, if_present, check="not_contains", value=value, case_sensitive=case_sensitive, soft=soft, agent=agent
        )

    def output_matches_regex(
        self,
        pattern: str,
        *,
        soft: bool = False,
        target: str = _MESSAGE,
        if_present: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The RE2 pattern matches somewhere in the message. Start it with `(?i)` to ignore case."""
        return self._content(target, if_present, check="regex_match", value=pattern, soft=soft, agent=agent)

    def output_has_all_keywords(
        self,
        keywords: Iterable[str],
        *,
        case_sensitive: bool = False,
        soft: bool = False,
        target: str = _MESSAGE,
        if_present: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The message contains every one of the keywords."""
        return self._content(
            target,
            if_present,
            check="keyword_all",
            values=listed(keywords),
            case_sensitive=case_sensitive,
            soft=soft,
            agent=agent,
        )

    def output_has_any_keyword(
        self,
        keywords: Iterable[str],
        *,
        case_sensitive: bool = False,
        soft: bool = False,
        target: str = _MESSAGE,
        if_present: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The message contains at least one of the keywords."""
        return self._content(
            target,
            if_present,
            check="keyword_any",
            values=listed(keywords),
            case_sensitive=case_sensitive,
            soft=soft,
            agent=agent,
        )

    def output_forbids(
        self,
        terms: Iterable[str],
        *,
        case_sensitive: bool | None = None,
        target: str = _MESSAGE,
        if_present: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The message contains none of the terms. This check is never soft."""
        return self._content(
            target,
            if_present,
            check="forbidden",
            values=listed(terms),
            **given(case_sensitive=case_sensitive),
            agent=agent,
        )

    def output_similar_to(
        self,
        reference: str,
        *,
        threshold: Threshold = 0.8,
        model: str | None = None,
        soft: bool = False,
        target: str = _MESSAGE,
        if_present: bool = False,
        agent: str | None = None,
    ) -> Self:
        """The message means much the same as `reference`: the cosine of their embeddings reaches `threshold`."""
        return self._add(
            "embedding",
            **target_members(target, if_present),
            reference=reference,
            threshold=_threshold(threshold),
            model=model,
            soft=soft,
            agent=agent,
        )

    def passes_judge(
        self,
        criteria: str,
        *,
        rubric: str = "default",
        threshold: Threshold = 0.8,
        model: str | None = None,
        soft: bool = False,
        target: str = _MESSAGE,
        if_present: bool = False,
        repeat: int | None = None,
        meta_eval: bool | None = None,
        bias_probes: Iterable[str] | None = None,
        agent: str | None = None,
    ) -> Self:
        """A model scores the message against `criteria`, from 0 to 1, and the score reaches `threshold`.

        `rubric` is a built-in name or your own text. `repeat` takes the median of that many runs.
        `target="conversation"` shows the judge every message. `threshold="dynamic"` compares with past scores.
        """
        return self._add(
            "llm_judge",
            **target_members(target, if_present),
            criteria=criteria,
            rubric=rubric,
            threshold=_threshold(threshold),
            model=model,
            soft=soft,
            **given(repeat=repeat, meta_eval=meta_eval, bias_probes=listed_if_given(bias_probes)),
            agent=agent,
        )

    def follows_policy(
        self,
        policy: str,
        *,
        model: str | None = None,
        repeat: int | None = None,
        soft: bool = False,
        agent: str | None = None,
    ) -> Self:
        """A model reads the whole conversation, and finds no rule of `policy`, the agent's written rules, broken.

        A failure names the rule and the step. A verdict counts only if its quotes are in the policy and in the run.
        `repeat` takes the majority of that many runs.
        """
        # None must be refused, not become a judge with no rules.
        options = given(policy=policy or "", model=model, repeat=repeat)
        return self._add("llm_judge", target="conversation", **options, soft=soft, agent=agent)

    def _content(self, target: str, if_present: bool, **spec: Any) -> Self:
        return self._add("content", **target_members(target, if_present), **spec)


def _threshold(threshold: Threshold) -> Threshold:
    if isinstance(threshold, str) and threshold != "dynamic":
        raise ValueError(f'threshold must be a number or "dynamic", not {threshold!r}')
    return threshold
