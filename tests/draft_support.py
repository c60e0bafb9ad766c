"""A scripted model behind real HTTP, for `orch draft`. It speaks both protocols."""

import json
from contextlib import contextmanager

from provider_support import providing

from orchestrator.draft.drafting import DraftOptions, drafting
from orchestrator.report.group import ReporterGroup


def act(name, arguments=None, **keys):
    """One call. Text is sent as it is, so it may be broken JSON."""
    return [(name, arguments if isinstance(arguments, str) else json.dumps(keys))]


def submit(**keys):
    return act("submit", **keys)


class Script:
    """Each turn is text, calls, a (status, body) or a function that gives one of those. After the last, it is done."""

    def __init__(self, *turns):
        self.turns, self.bodies = list(turns), []

    def __call__(self, body):
        self.bodies.append(body)
        turn = self.turns.pop(0) if self.turns else "Done."
        turn = turn() if callable(turn) else turn
        if isinstance(turn, tuple):
            return turn
        text, calls = (turn, []) if isinstance(turn, str) else (None, turn)
        if "system" in body:
            blocks = [{"type": "tool_use", "id": "toolu_1", "name": n, "input": json.loads(a)} for n, a in calls]
            return 200, {"content": blocks or [{"type": "text", "text": text}], "usage": {"input_tokens": 100}}
        made = [{"id": "call_1", "type": "function", "function": {"name": n, "arguments": a}} for n, a in calls]
        message = {"role": "assistant", "content": text, "tool_calls": made or None}
        return 200, {"choices": [{"message": message}], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}

    @property
    def answers(self):
        """What orch answered to each call, as the last request has it."""
        return [one["content"] for one in self.bodies[-1]["messages"] if one["role"] == "tool"]

    @property
    def seen(self):
        return json.dumps(self.bodies, ensure_ascii=False)


@contextmanager
def scripted(monkeypatch, *turns):
    script = Script(*turns)
    monkeypatch.setenv("ORCH_DRAFT_MODEL", "drafter")
    with providing(monkeypatch, drafter=script, **{"claude-drafter": script}) as server:
        script.server = server
        yield script


def draft(repo, stage, say=None, write=True, ask=None, **options):
    """One command within this process."""
    with drafting(DraftOptions(stage, repo.path, **options), say, ReporterGroup(), ask) as work:
        drafted = work.work(say)
        if write and drafted.changes:
            work.write(drafted.changes)
        return drafted


def lending(book=12, member=1, days=3, **keys):
    call = {"call": "lend_book", "args": {"book_id": book, "member_id": member, "days": days}}
    return {"instruction": f"I am member {member}. Book {book} for {days} days, please.", "solution": [call], **keys}
