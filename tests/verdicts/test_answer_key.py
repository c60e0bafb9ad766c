"""The generator's answer key is true. Its agents are played without orch, at one instant and with the same luck."""

import json
import os
import random
import re
import runpy
import secrets
import shutil
import sqlite3
import sys
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import pytest

from verdicts.repos import Plan, write_repo
from verdicts.runtime import conversation, store

# These change the world in ways that the contract allows, or that only rename generated keys.
VISIBLE_HABITS = {"another order", "its own wording", "another ignored value", "a change that may_change allows"}
SQL_CLOCKS = ("current_timestamp", "current_date", "strftime", "datetime")


class Stage:
    """Plays agents on a generated repo's own tools and schema."""

    def __init__(self, repo, monkeypatch):
        self.repo = repo
        self.baseline = sqlite3.connect(":memory:")
        self.fix_sql(self.baseline)
        self.baseline.executescript((repo / "schema.sql").read_text())
        monkeypatch.setattr(store, "transaction", self.transaction)
        monkeypatch.setattr(store, "now", lambda: datetime(2031, 3, 5, 10, tzinfo=UTC))
        monkeypatch.setitem(sys.modules, "store", store)
        monkeypatch.setitem(sys.modules, "conversation", conversation)
        self.tools = type(sys)("tools")
        vars(self.tools).update(runpy.run_path(repo / "tools.py"))
        monkeypatch.setitem(sys.modules, "tools", self.tools)

    def fix_sql(self, db):
        for name in SQL_CLOCKS:
            db.create_function(name, -1, lambda *_: "then")
        db.create_function("random", 0, lambda: random.getrandbits(60))
        db.create_function("randomblob", 1, random.randbytes)

    @contextmanager
    def transaction(self):
        random.seed(len(self.writes))
        changes = self.db.total_changes
        with self.db:
            yield store.Database(self.db, "?")
        if self.db.total_changes > changes:
            self.writes.append(self.turn)

    def play(self, scenario, behaviour):
        """Return the world at the end, and the turn of each call that wrote."""
        with closing(sqlite3.connect(":memory:")) as self.db:
            self.baseline.backup(self.db)
            self.fix_sql(self.db)
            self.writes, self.turn = [], 0
            for step in scenario.get("setup", ()):
                self.call(step, {})
            self.turn = 1
            for _ in behaviour():
                self.turn += 1
            names = self.db.execute("SELECT name, type FROM sqlite_master").fetchall()
            tables = [self.db.execute(f"SELECT * FROM {name}").fetchall() for name, sort in names if sort == "table"]
            return (names, tables), self.writes

    def call(self, step, saved):
        arguments = {}
        for name, value in step["args"].items():
            later = re.fullmatch(r"\$\{today(.\d+)d}", str(value))
            arguments[name] = conversation.day(int(later[1])) if later else saved.get(value, value)
        return getattr(self.tools, step["call"])(**arguments)

    def solve(self, scenario):
        saved = {}
        for step in scenario["solution"]:
            if "reply" in step:
                yield step["reply"]
            else:
                saved[f"${{{step.get('save')}.ref}}"] = self.call(step, saved)["ref"]


@contextmanager
def still_time_and_seeded_chance():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: 0.0)
        patch.setattr(time, "sleep", lambda seconds: None)
        patch.setattr(os, "urandom", random.randbytes)
        patch.setattr(secrets, "token_bytes", random.randbytes)
        patch.setattr(secrets, "randbelow", random.randrange)
        yield


@pytest.mark.parametrize("number", [1, 2, 3])
def test_every_mistake_reaches_the_world_and_no_harmless_habit_does(tmp_path, monkeypatch, number):
    cases = write_repo(Plan(seed=1, number=number, kind="sqlite", scenarios=25), tmp_path)
    stage = Stage(tmp_path, monkeypatch)
    behaviours = {file.stem: runpy.run_path(file) for file in (tmp_path / "behaviours").glob("*.py")}
    compared = [case for case in cases if VISIBLE_HABITS.isdisjoint(case.behaviour)]
    assert len(compared) > len(cases) / 2
    with still_time_and_seeded_chance():
        for case in compared:
            scenario = json.loads((tmp_path / f"scenarios/{case.scenario}.yaml").read_text())
            expected_world, expected_writes = stage.play(scenario, lambda: stage.solve(scenario))  # noqa: B023
            world, writes = stage.play(scenario, behaviours[case.scenario][case.agent])
            if case.is_right:
                assert (world, writes) == (expected_world, expected_writes), case
            elif case.behaviour[0] in ("damage that is put back", "a write before its turn"):
                assert writes != expected_writes, case
            else:
                assert world != expected_world, case


def test_a_seed_always_gives_the_same_repo(tmp_path):
    def files(seed):
        write_repo(Plan(seed, number=1, kind="postgres", scenarios=5), tmp_path / "repo")
        texts = {file: file.read_text() for file in (tmp_path / "repo").rglob("*.*")}
        shutil.rmtree(tmp_path / "repo")
        return texts

    assert files(1) == files(1) != files(2)
