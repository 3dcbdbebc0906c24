"""Which of one trace's runs are its conversation with the user, and what their agents are called.

The main agent is the first that has tools, or else the first whose job is not a title or a verdict. The
conversation is its runs, those of the agents that it hands over to, and those that share their history.
"""

from attestd.traces.messages import result_of
from attestd.traces.traffic import wording
from attestd.traces.traffic.links import Link
from attestd.traces.traffic.model_calls import Persona
from attestd.traces.traffic.runs import Run, Runs
from attestd.traces.traffic.streams import parsed


class Speakers:
    def __init__(self, own: list[Run], runs: Runs, name: str | None) -> None:
        """`name` is the main agent's, if it is known."""
        self._runs = runs
        talks = [run for run in own if run.first.call.request is not None]
        # An agent that has other work does not do side jobs: it was the user who asked it for a title.
        busy = {run.first.call.persona for run in talks if not run.is_side_job} - {Persona()}
        self.side_jobs = {run for run in talks if run.is_side_job and run.first.call.persona not in busy}
        if len(self.side_jobs) == len(talks):
            self.side_jobs = set()
        others = [run for run in talks if run not in self.side_jobs]
        # The runs that are part of the conversation, and of these, those whose prompts can hold the user's words.
        self.speaking: set[Run] = set()
        self.listening: set[Run] = set()
        self._names: dict[Persona, str] = {}
        if others:
            self._find_conversation(others, next((run for run in others if run.has_tools), others[0]))
        self.links = sorted((link for run in own for link in run.links), key=lambda link: link.call.index)
        self.spoken = [link for link in self.links if runs.of[link] in self.speaking]
        self._name_agents(name)

    def name_of(self, link: Link) -> str | None:
        return None if link.call.request is None else self._names[link.call.persona]

    def _find_conversation(self, talks: list[Run], main: Run) -> None:
        # The user's first words went to the run that the main one goes on from, if there is one.
        opener, own = main, set(talks)
        while (before := self._before(opener)) in own and before is not None:
            opener = before
        personas = {opener.first.call.persona, main.first.call.persona}
        for run in talks:
            persona, before = run.first.call.persona, self._before(run)
            is_known = persona in personas or any(map(persona.resembles, personas))
            is_retold = bool(self.speaking) and run.first.is_retold
            if is_known:
                self.listening |= set() if run.may_be_nested else {run}
                personas |= {link.call.persona for link in run.links}
            if is_known or is_retold or (run.has_tools and before in self.speaking):
                # What another agent said is in the conversation once a speaker's history has it.
                each: Run | None = run
                while each in own and each is not None and each not in self.speaking:
                    self.speaking.add(each)
                    each = self._before(each)
        if not main.has_tools and len(self.speaking) < len(talks):  # the first may as well be a guardrail
            self.listening.clear()

    def _before(self, run: Run) -> Run | None:
        return self._runs.of[run.first.follows] if run.first.follows else None

    def _name_agents(self, main_name: str | None) -> None:
        """An agent that is handed the work by name has had that name all along."""
        names, main = self._names, self.spoken[0].call.persona if self.spoken else Persona()
        if main_name:
            names[main] = main_name
        for link in self.links:
            if use := self._runs.handoffs.get(link):
                result = parsed(bytes(result_of(use.result.content))) if use.result else None
                target = wording.handoff_target(use.call.name, parsed(bytes(use.call.args)), result)
                names.setdefault(link.call.persona, target)
        names.setdefault(main, "main")
        for link in self.links:
            if (persona := link.call.persona) not in names and link.call.request is not None:
                alike = [link.follows.call.persona] if link.follows and link.follows.call.persona in names else []
                found = next(filter(persona.resembles, [*alike, *names]), None)
                if self._runs.of[link] in self.side_jobs:
                    names[persona] = "side_call"
                else:
                    names[persona] = names[found] if found else f"agent_{link.call.index + 1}"
