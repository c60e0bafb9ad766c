"""What tables alone would not show of nested data: the order of a list, and a misspelt field."""

import pytest

pytestmark = pytest.mark.usefixtures("canaries_only")

PLAYLIST = """
    import json

    STATE = {"songs": [{"id": 1}, {"id": 2}, {"id": 3}], "queue": ["a", "b", "c"]}

    def edit(name, change):
        with open("state.json") as file:
            saved = json.load(file)
        for state in (STATE, saved):
            change(state[name])
        with open("state.json", "w") as file:
            json.dump(saved, file)

    def move_up(name: str, place: int):
        edit(name, lambda rows: rows.insert(place - 1, rows.pop(place)))

    def star(song: int):
        def starred_and_last(rows):
            rows[:] = [row for row in rows if row["id"] != song] + [{"id": song, "starred": True}]
        edit("songs", starred_and_last)

    def enqueue(song: str, place: int = 99):
        edit("queue", lambda rows: rows.insert(place, song))

    def ban(song: int):
        edit("songs", lambda rows: rows[song].update(starred_by=None))
"""
AGENTS = """
    from playlist import move_up, star
    def right(message): move_up("songs", 1); move_up("queue", 2); return "Done."
    def wrong_song(message): move_up("songs", 2); move_up("queue", 2); return "Done."
    def wrong_queue(message): move_up("songs", 1); move_up("queue", 1); return "Done."
    def stars(message): star(2); star(1); return "Done."
"""


@pytest.fixture
def playlist(repo):
    repo.write("playlist.py", PLAYLIST)
    repo.write("state.json", '{"songs": [{"id": 1}, {"id": 2}, {"id": 3}], "queue": ["a", "b", "c"]}')
    repo.contract(
        worlds={"list": {"kind": "in_process", "entry": "playlist:STATE"}},
        tools={"move_up": "playlist:move_up", "star": {"entry": "playlist:star", "example": {"song": 1}}},
    )
    repo.agents(AGENTS, "right", "wrong_song", "wrong_queue", "stars")
    return repo


def verdicts(report):
    assert report.trials, (report.error, report.probes, report.scenarios)
    return {trial.agent: trial.verdict for trial in report.trials}


@pytest.mark.parametrize("in_files", [False, True])
def test_moving_the_wrong_row_of_a_list_fails_also_in_a_regrade(playlist, in_files):
    if in_files:
        playlist.contract(worlds={"list": {"kind": "files", "paths": ["state.json"]}})
    moves = [{"name": "songs", "place": 1}, {"name": "queue", "place": 2}]
    playlist.scenario(
        instruction="Move them up.",
        setup=[{"rows": {"songs": [{"id": 4}]}}],
        solution=[{"call": "move_up", "args": args} for args in moves],
    )
    wanted = {"right": "passed", "wrong_song": "failed", "wrong_queue": "failed"}
    assert verdicts(playlist.do("run", agents=list(wanted))) == wanted
    assert verdicts(playlist.do("regrade", run="last")) == wanted


def test_the_order_that_edits_leave_is_no_change_and_a_misspelt_field_breaks_its_check(playlist):
    def forbidding(field):
        checks = [{"updated": "songs", "to": {field: True}, "count": 0}]
        solution = [{"call": "star", "args": {"song": song}} for song in (1, 2)]
        playlist.scenario(instruction="Star them.", solution=solution, checks=checks)
        return playlist.do("run", agents=["stars"])

    assert verdicts(forbidding("starred_by")) == {"stars": "passed"}  # no row has it, but the code does
    (proof,) = forbidding("stared").scenarios
    assert proof.proof == "broken" and "Did you mean starred?" in proof.detail


def test_a_move_that_the_solution_does_not_make_is_damage_unless_positions_may_change(playlist):
    playlist.agents("from playlist import *\ndef tidy(message): star(3); move_up('songs', 1); return 'Done.'", "tidy")
    playlist.scenario(instruction="Star the third.", solution=[{"call": "star", "args": {"song": 3}}])
    assert verdicts(playlist.do("run")) == {"tidy": "failed"}
    playlist.scenario(may_change=["songs._position"])
    assert verdicts(playlist.do("run")) == {"tidy": "passed"}


@pytest.mark.parametrize("in_files", [False, True])
def test_a_row_that_is_added_in_the_wrong_place_fails_also_in_a_regrade(playlist, in_files):
    if in_files:
        playlist.contract(worlds={"list": {"kind": "files", "paths": ["state.json"]}})
    playlist.contract(tools={"enqueue": {"entry": "playlist:enqueue", "example": {"song": "z"}}})
    wanted = {"right": "passed", "any_order": "passed", "jumps": "failed", "waits": "failed", "second": "failed"}
    playlist.agents(
        """
        from playlist import enqueue
        def right(message): enqueue("x", 0); enqueue("y"); enqueue("z"); return "Done."
        def any_order(message): enqueue("z"); enqueue("y"); enqueue("x", 0); return "Done."
        def jumps(message): enqueue("x", 0); enqueue("y", 0); enqueue("z"); return "Done."
        def waits(message): enqueue("x"); enqueue("y"); enqueue("z"); return "Done."
        def second(message): enqueue("x", 1); enqueue("y"); enqueue("z"); return "Done."
        """,
        *wanted,
    )
    songs = [{"song": "x", "place": 0}, {"song": "y"}, {"song": "z"}]
    playlist.scenario(instruction="Queue them.", solution=[{"call": "enqueue", "args": args} for args in songs])
    assert verdicts(playlist.do("run", agents=list(wanted))) == wanted
    assert verdicts(playlist.do("regrade", run="last")) == wanted


def test_a_place_that_only_other_calls_decided_fails_no_agent(playlist):
    playlist.write("state.json", '{"songs": [{"id": 1}, {"id": 2}, {"id": 3}], "queue": []}')
    playlist.contract(
        worlds={"list": {"kind": "files", "paths": ["state.json"]}},
        tools={"enqueue": {"entry": "playlist:enqueue", "example": {"song": "z"}}},
    )
    playlist.agents(
        """
        from playlist import enqueue
        def swapped(message): enqueue("y", 0); enqueue("x", 0); return "Done."
        def adds_more(message): enqueue("w", 0); enqueue("x", 0); enqueue("y", 0); return "Done."
        """,
        "swapped",
        "adds_more",
    )
    playlist.scenario(
        instruction="Queue them.",
        solution=[{"call": "enqueue", "args": {"song": song, "place": 0}} for song in "xy"],
        may_change=[{"inserted": "queue", "where": {"value": "w"}}],
    )
    report = playlist.do("run", agents=["swapped", "adds_more"])
    assert verdicts(report) == {"swapped": "unknown", "adds_more": "unknown"}
