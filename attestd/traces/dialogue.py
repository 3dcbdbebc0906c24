"""Finds the conversation in a run's prompts, each of which repeats what was said before."""

from msgspec.structs import replace

from attestd.traces.activity import Activity
from attestd.traces.messages import Call, Message
from attestd.traces.recorder import Recorder
from attestd.wire.trace import Step, Turn
from attestd.wire.values import raw

_EARLIER = raw({"from_history": True})


class Dialogue:
    def __init__(self, recorder: Recorder) -> None:
        # What the user asked of the first run, and the last reply. The history holds neither.
        self.question: str | None = None
        self.answer: str | None = None
        self.heard_results = False
        # A result was seen whose call cannot be named.
        self.lost_a_call = False
        self._recorder = recorder
        self._heard_history = self._heard_user = False
        self._resumed: set[str | None] = set()
        # The words that started this run, if the run itself recorded them.
        self._asked: str | None = None
        self._last_heard: object = None
        self._last_said: str | None = None
        self._first_turn = 0
        self._wordless: list[Turn] = []

    def begin_run(self, run: Activity | None, speakers: list[Activity], resumed: set[str | None]) -> None:
        """`resumed` holds the ids of the calls that ran before any model did. A prompt will list them again."""
        self._first_turn, self._resumed = len(self._recorder.turns), resumed - {None}
        self._asked = last_question(run.prompt) if run else None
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
        if prompts:
            self._hear(max(prompts, key=_length))
        elif self._heard_user:
            self._recorder.user_says(None)

    def before_model(self, model: Activity, in_tool: bool) -> None:
        if model.prompt and not in_tool and self._asked is None:
            self._hear(model.prompt)
        elif model.prompt:
            self._take_results(_news(model.prompt))

    def after_model(self, model: Activity, unexecuted: list[Call], in_tool: bool) -> list[Step]:
        """Records its words, and the calls of its reply that no tool activity stands for."""
        recorder = self._recorder
        if not in_tool:
            recorder.begin_reply()
            self.answer = words = last_words(model.reply)
            unknown = not model.error and (model.reply is None or any(message.withheld for message in model.reply))
            if (words or unknown) and self._speaks_to_user(model):
                recorder.assistant_says(words or None)
                self._last_said = words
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
        return self._asked is None or model.prompt is None or any(m.text == self._asked for m in model.prompt)

    def _hear(self, prompt: list[Message]) -> None:
        news = _news(prompt)
        latest = prompt[-len(news) - 1] if len(news) < len(prompt) else None
        said = [message.text for message in news if message.is_users]
        heard = (len(prompt), latest and latest.text, said)
        if not self._heard_history:
            self._replay(prompt)
        elif heard != self._last_heard:  # otherwise it is a retry
            self._take_results(news)
            for text in said:
                self._recorder.user_says(text)
                self._heard_user = True
        self._last_heard = heard

    def _replay(self, history: list[Message]) -> None:
        recorder, known = self._recorder, len(self._recorder.steps)
        for message in history:
            calls = [call for call in message.calls if call.id not in self._resumed]
            results = [result for result in message.results if result.id not in self._resumed]
            if results or not message.results:
                self.lost_a_call |= bool(recorder.replay(replace(message, calls=calls, results=results)))
            self.heard_results |= bool(results)
            self._heard_user |= message.is_users
        for step in recorder.steps[known:]:
            step.metadata = _EARLIER
        self.question = last_question(history)
        self._heard_history = True

    def _take_results(self, messages: list[Message]) -> None:
        for message in messages:
            for result in message.results:
                step = self._recorder.answer(result)
                self.heard_results |= step is not None and step.ended_at_ms is None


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
