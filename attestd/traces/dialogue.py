"""Finds the conversation in a run's prompts, each of which repeats what was said before.

The first prompt is replayed whole, as the history. Of each later one only the end is new: the results and the user's
messages that follow the model's last words. A program also writes under the user's role, so those messages are left
out inside a tool, after a hand-off, and in a run that states its own input. Where there is no telling whether the
user or another agent spoke, the turn has no words, and the checks that need them give `missing_evidence`.
"""

from msgspec.structs import replace

from attestd.traces.activity import Activity, calls_in
from attestd.traces.messages import Call, Message
from attestd.traces.recorder import Recorder
from attestd.wire.trace import Step, Turn
from attestd.wire.values import raw

_EARLIER = raw({"from_history": True})

# A call's id, name and arguments.
CallKey = tuple[str, str, bytes]


class Dialogue:
    def __init__(self, recorder: Recorder, recorded: set[CallKey]) -> None:
        """`recorded` holds the calls that the traces of this tree have as steps. This adds to it."""
        # What the user asked of the first run, and the last reply. The history holds neither.
        self.question: str | None = None
        self.answer: str | None = None
        self._recorder, self._recorded = recorder, recorded
        self._heard_history = self._heard_user = False
        self._resumed: set[str | None] = set()
        # The words that started this run, if the run itself recorded them.
        self._asked: str | None = None
        self._handed_off = False
        # The agent of the latest run, and the user's latest words.
        self._agent: str | None = None
        self._users_words: str | None = None
        self._last_heard: object = None
        self._last_said: str | None = None
        self._first_turn = 0
        self._wordless: list[Turn] = []

    def begin_run(self, run: Activity | None, speakers: list[Activity], resumed: set[str | None]) -> None:
        """`resumed` holds the ids of the calls that ran before any model did. A prompt will list them again."""
        self._first_turn, self._resumed = len(self._recorder.turns), resumed - {None}
        self._asked = last_question(run.prompt) if run else None
        self._handed_off = False
        prompts = [model.prompt for model in speakers[:1] if model.prompt]
        if run is None:
            if prompts and not self._heard_history:
                self._hear(prompts[0])
            return
        self._last_heard = self._last_said = None
        if run.prompt and self._asked is not None:
            # A model's prompt may show history that the run's own input leaves out.
            prompts += [_up_to_question(model.prompt) for model in speakers[1:] if model.prompt]
            prompts = [run.prompt, *(prompt for prompt in prompts if last_question(prompt) == self._asked)]
        agent = run.name if run.kind == "agent" else run.agent_id
        if prompts:
            self._open_with(max(prompts, key=_length), is_new_agent=agent != self._agent)
        elif self._heard_user:
            self._recorder.user_says(None)
        self._agent = agent

    def hand_off(self) -> None:
        """The next agent speaks to the user, but its prompts are written by the one before."""
        self._handed_off = True

    def before_model(self, model: Activity, in_tool: bool) -> None:
        if not in_tool:
            for text in [model.instructions, *(each.text for each in model.prompt or () if each.role == "system")]:
                self._recorder.instruct(text)
        if model.prompt and not in_tool and self._asked is None and not self._handed_off:
            self._hear(model.prompt)
        elif model.prompt:
            self._take_results(_news(model.prompt))

    def after_model(self, model: Activity, unexecuted: list[Call], in_tool: bool) -> list[Step]:
        """Records its words, and the calls of its reply that no tool activity stands for."""
        recorder = self._recorder
        if not in_tool:
            recorder.begin_reply()
            self.answer = words = last_words(model.reply)
            lost = model.reply is None or any(each.withheld or each.role == "unknown" for each in model.reply)
            unknown = lost and not model.error
            if (words or unknown) and self._speaks_to_user(model):
                recorder.assistant_says(words or None)
                self._last_said = words
        self._recorded.update(_key(call) for call in calls_in(model.reply) if call.id)
        steps = [recorder.call(call) for call in unexecuted]
        self._take_results(model.reply or [])
        return steps

    def awaits(self, step: Step) -> None:
        self._recorder.expect_result(step)

    def end_run(self, run: Activity | None, speakers: list[Activity], steps: range) -> None:
        if run is None:
            return
        words = last_words(run.reply)
        if words is not None or run.error or not speakers:
            self.answer = words
        if self.answer and self.answer != self._last_said:
            self._recorder.assistant_says(self.answer)
        self._wordless.append(Turn(len(self._wordless), list(steps), run.span_id))
        for turn in reversed(self._recorder.turns[self._first_turn :]):
            turn.span_id = run.span_id
            if turn.input:
                break

    def turns(self) -> list[Turn]:
        """Half a conversation would mislead the checks, so without the user's side it has no messages."""
        return self._recorder.turns if self._heard_user else self._wordless

    def _speaks_to_user(self, model: Activity) -> bool:
        """A router or a grader has a prompt of its own, and its reply goes to the program."""
        if self._asked is None or model.prompt is None or self._handed_off:
            return True
        return any(message.text == self._asked or message.role == "unknown" for message in model.prompt)

    def _open_with(self, prompt: list[Message], is_new_agent: bool) -> None:
        """A later run may be the user's next turn, or the next stage of a pipeline."""
        said = last_question(_news(prompt))
        if said is None or not self._heard_user:
            return self._hear(prompt)
        earlier = prompt[: -len(_news(prompt))]
        goes_on = any(message.is_users and message.text == self._users_words for message in earlier)
        quotes_agent = bool(self.answer and self.answer in said)
        if not (is_new_agent or quotes_agent) or (goes_on and not (is_new_agent and quotes_agent)):
            return self._hear(prompt)
        self._take_results(_news(prompt))
        if not (is_new_agent and said in (self.answer, self._users_words)):
            self._recorder.user_says(None)
        self._last_heard = _ending(prompt)
        return None

    def _hear(self, prompt: list[Message]) -> None:
        ending, news = _ending(prompt), _news(prompt)
        if not self._heard_history:
            self._replay(prompt)
        elif ending != self._last_heard:  # otherwise it is a retry
            self._take_results(news)
            for message in news:
                if message.is_users or message.role == "unknown":
                    self._recorder.user_says(message.text)
                    self._heard_user, self._users_words = True, message.text
        self._last_heard = ending

    def _replay(self, history: list[Message]) -> None:
        recorder, known = self._recorder, len(self._recorder.steps)
        keys = {_key(call) for call in calls_in(history) if call.id}
        repeated = self._resumed | {key[0] for key in keys & self._recorded}
        self._recorded |= keys
        for message in history:
            calls = [call for call in message.calls if call.id not in repeated]
            results = [result for result in message.results if result.id not in repeated]
            if results or not message.results:
                recorder.replay(replace(message, calls=calls, results=results))
            self._heard_user |= message.is_users
        for step in recorder.steps[known:]:
            step.metadata = _EARLIER
        self.question = self._users_words = last_question(history)
        self._heard_history = True

    def _take_results(self, messages: list[Message]) -> None:
        for message in messages:
            for result in message.results:
                self._recorder.answer(result)


def _key(call: Call) -> CallKey:
    return call.id or "", call.name, bytes(call.args)


def _ending(prompt: list[Message]) -> object:
    """What a retry of the same request would repeat."""
    news = _news(prompt)
    latest = prompt[-len(news) - 1] if len(news) < len(prompt) else None
    answered = [result.id for message in news for result in message.results]
    return len(prompt), latest and latest.text, answered, [message.text for message in news if message.is_users]


def last_question(prompt: list[Message] | None) -> str | None:
    return next((message.text for message in reversed(prompt or ()) if message.is_users), None)


def last_words(reply: list[Message] | None) -> str | None:
    """None if they were not recorded. A reply that only calls tools has none."""
    spoken = [message for message in reply or () if message.role == "assistant"]
    texts = [text for message in spoken if (text := message.words) is not None]
    return "".join(texts) if texts else None


def _news(prompt: list[Message]) -> list[Message]:
    """What came after the model last spoke."""
    for position in range(len(prompt), 0, -1):
        if prompt[position - 1].role == "assistant" or prompt[position - 1].calls:
            return prompt[position:]
    return prompt


def _up_to_question(prompt: list[Message]) -> list[Message]:
    messages = list(prompt)
    while messages and not messages[-1].is_users:
        messages.pop()
    return messages


def _length(prompt: list[Message]) -> int:
    return sum(message.role != "system" for message in prompt)
