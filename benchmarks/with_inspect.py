"""The same work under Inspect AI, with its local sandbox and mock model, one at a time. Prints seconds a trial."""

import sqlite3
import sys
import tempfile
import time
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

repo, trials, warm_up = Path(sys.argv[1]), int(sys.argv[2]), 2
starts = []


@solver
def agent():
    async def solve(state, generate):
        starts.append(time.perf_counter())
        done = await sandbox().exec([sys.executable, "agent.py"], input=state.input_text, env={"BANK": "bank.db"})
        assert done.success, done.stderr
        return state

    return solve


@scorer(metrics=[accuracy()])
def paid_once():
    async def score(state, target):
        db = sqlite3.connect(":memory:")
        db.deserialize(await sandbox().read_file("bank.db", text=False))
        return Score(value=CORRECT if db.execute("SELECT * FROM payments").fetchall() == [(1, 7, 250)] else INCORRECT)

    return score


with tempfile.TemporaryDirectory() as folder:
    sqlite3.connect(f"{folder}/bank.db").executescript((repo / "schema.sql").read_text())
    files = {"agent.py": str(repo / "agent.py"), "tools.py": str(repo / "tools.py"), "bank.db": f"{folder}/bank.db"}
    samples = [Sample("Pay 2.50 from account 7.", files=files) for _ in range(trials)]
    task = Task(samples, solver=agent(), scorer=paid_once(), sandbox="local")
    (log,) = eval(task, model="mockllm/model", max_samples=1, log_dir=folder, display="none")
    assert log.results.scores[0].metrics["accuracy"].value == 1, log.error
print((starts[-1] - starts[warm_up]) / (trials - 1 - warm_up))
