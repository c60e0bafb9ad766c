"""Rows that are proposed for a database with tables and nothing in them."""

import textwrap

import pytest
from pg_support import postgres_world
from ruamel.yaml import YAML

from orchestrator.discover.seeding.hints import Hints
from orchestrator.discover.seeding.proposal import is_empty, propose
from orchestrator.discover.seeding.step import step_text

SCHEMA = """
    CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY);
    INSERT INTO alembic_version VALUES ('0001');
    CREATE TABLE teams (id INTEGER PRIMARY KEY, name VARCHAR(5) NOT NULL UNIQUE, lead_id INTEGER {lead});
    CREATE TABLE members (
        id INTEGER PRIMARY KEY, team_id INTEGER NOT NULL REFERENCES teams (id),
        mentor_id INTEGER REFERENCES members (id), email TEXT NOT NULL UNIQUE CHECK (email LIKE '%@%'),
        grade {grade} NOT NULL, shoe INTEGER NOT NULL CONSTRAINT wearable CHECK (shoe BETWEEN 35 AND 48),
        badge TEXT NOT NULL UNIQUE CHECK ({badge}));
    CREATE TABLE desks (floor INTEGER, code TEXT, PRIMARY KEY (floor, code));
    CREATE TABLE stays (
        id INTEGER PRIMARY KEY, floor INTEGER NOT NULL, desk TEXT NOT NULL,
        member_id INTEGER NOT NULL REFERENCES members (id), first_day DATE NOT NULL, final_day DATE NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('held', 'void')), voided_at TIMESTAMP,
        FOREIGN KEY (floor, desk) REFERENCES desks (floor, code), UNIQUE (member_id),
        CHECK (final_day > first_day), CHECK ((state = 'void') = (voided_at IS NOT NULL)));
    CREATE TABLE riddles (id INTEGER PRIMARY KEY, answer INTEGER NOT NULL CHECK (answer * answer = 1369));
    CREATE TABLE guesses (riddle_id INTEGER NOT NULL REFERENCES riddles (id));
"""
SQLITE = SCHEMA.format(
    lead="REFERENCES members (id)", grade="TEXT CHECK (grade IN ('a', 'b'))", badge="badge GLOB '[A-Z][0-9][0-9]'"
)
POSTGRES = (
    "CREATE TYPE grade AS ENUM ('a', 'b');"
    + SCHEMA.format(lead="", grade="grade", badge="badge ~ '^[A-Z][0-9]{2}$'")
    + "ALTER TABLE teams ADD FOREIGN KEY (lead_id) REFERENCES members (id);"
)
SHOP = """
    CREATE TABLE audit (note TEXT NOT NULL);
    CREATE TABLE buyers (id TEXT PRIMARY KEY, photo {blob} NOT NULL, active INTEGER NOT NULL CHECK (active IN (0, 1)));
    CREATE TABLE bills (
        id INTEGER PRIMARY KEY, buyer_id TEXT NOT NULL, price NUMERIC NOT NULL, quantity INTEGER NOT NULL,
        total NUMERIC NOT NULL, CHECK (total = price * quantity + 2));
    CREATE TABLE channels (kind TEXT PRIMARY KEY CHECK (kind IN ('sms', 'mail')));
    CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1));
"""
SQLITE_SHOP = f"""{SHOP.format(blob="BLOB")}
    CREATE TRIGGER noted AFTER INSERT ON bills BEGIN INSERT INTO audit VALUES ('billed'); END;
"""
POSTGRES_SHOP = f"""{SHOP.format(blob="bytea")}
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO audit VALUES (''billed''); RETURN NEW; END';
    CREATE TRIGGER noted AFTER INSERT ON bills FOR EACH ROW EXECUTE FUNCTION note();
    CREATE TABLE tills (
        id uuid PRIMARY KEY, mac macaddr NOT NULL, tags text[] NOT NULL CHECK (cardinality(tags) > 0),
        setup jsonb NOT NULL CHECK (setup ? 'model'), rate numeric(3, 3) NOT NULL CHECK (rate > 0),
        open tstzrange NOT NULL, EXCLUDE USING gist (open WITH &&));
"""
CIRCLE = """
    CREATE TABLE hens (id INTEGER PRIMARY KEY, egg_id INTEGER NOT NULL {egg});
    CREATE TABLE eggs (id INTEGER PRIMARY KEY, hen_id INTEGER NOT NULL REFERENCES hens (id));
    CREATE TABLE coops (id INTEGER PRIMARY KEY, hen_id INTEGER REFERENCES hens (id));
"""
MODELS = """
    import datetime, enum, os, uuid
    from sqlalchemy import ForeignKey, String, create_engine, select
    from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

    engine = create_engine(os.environ.get("DATABASE_URL", "sqlite:///garden.db"))

    class Base(DeclarativeBase):
        pass

    class Stage(enum.Enum):
        SOWN = "just sown"
        RIPE = "ripe"

    class Plot(Base):
        __tablename__ = "plots"
        id: Mapped[uuid.UUID] = mapped_column(primary_key=True)
        name: Mapped[str]

    class Crop(Base):
        __tablename__ = "crops"
        id: Mapped[int] = mapped_column(primary_key=True)
        plot_id: Mapped[uuid.UUID] = mapped_column(ForeignKey("plots.id"))
        stage: Mapped[Stage]
        kind: Mapped[str] = mapped_column(String(10), default="root")
        created_at: Mapped[datetime.datetime]

    def init_db():
        Base.metadata.create_all(engine)

    def get_crop(crop_id: int):
        with Session(engine) as session:
            crop = session.get(Crop, crop_id)
            if crop is None:
                return "Error: no such crop"
            same_time = session.scalars(select(Crop).where(Crop.created_at == crop.created_at)).one()
            return [crop.stage.value, crop.kind, session.get(Plot, crop.plot_id).name, same_time.id]

    TOOLS = [{"type": "function", "function": {"name": "get_crop", "parameters": {
        "type": "object", "properties": {"crop_id": {"type": "integer"}}, "required": ["crop_id"]}}}]
"""


def sqlite_world(repo, script):
    repo.write("world.sql", script)
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [{"file": "world.sql"}]}})


def test_a_first_contract_gains_rows_that_load_through_the_orm(repo):
    repo.write("garden.py", MODELS)
    repo.write("requirements.txt", "sqlalchemy>=2,<3")
    report = repo.do("provision")
    assert (report.error, report.gate, report.worlds["db"].tables) == ("", "passed", {"plots": 4, "crops": 4})
    assert "- rows: # made up by orch" in (repo.path / "orch.yaml").read_text()
    with repo.project() as project, project.lease() as world:
        assert world.call("get_crop", crop_id=2).result == ["ripe", "root", "Plot 1", 2]


@pytest.mark.parametrize(("make", "script"), [(sqlite_world, SQLITE), (postgres_world, POSTGRES)], ids=["sqlite", "pg"])
def test_proposed_rows_meet_every_constraint_or_their_table_is_left_out_with_the_reason(repo, make, script):
    make(repo, script)
    with repo.project() as project, project.lease() as world:
        proposal = propose(world._store, world.tables(), Hints(repo.path))
        joined = world.query(
            "SELECT count(*) FROM stays s JOIN desks d ON (d.floor, d.code) = (s.floor, s.desk) "
            "JOIN members m ON m.id = s.member_id JOIN teams t ON t.id = m.team_id"
        )
    assert joined == [(4,)]
    assert list(proposal.rows) == ["desks", "teams", "members", "stays"]
    assert {row["grade"] for row in proposal.rows["members"]} == {"a", "b"}
    assert "answer" in proposal.left_out["riddles"]
    assert proposal.left_out["guesses"] == "riddle_id needs a row of riddles, which has none"


def test_a_very_long_sum_of_strings_hides_no_hint(repo):
    prompt = " + ".join(['f"{name}"'] * 60)
    repo.write("desk.py", f"PROMPT = {prompt}\nis_open = status == 'open'\n")
    assert Hints(repo.path).literals("tickets", "status") == ["open"]


def test_a_file_that_python_cannot_write_back_hides_no_hint_of_another(repo):
    repo.write("banner.py", "TITLE = f\"{name.strip('\N{NO-BREAK SPACE}')}\"\n")
    repo.write("desk.py", "is_open = status == 'open'\n")
    assert Hints(repo.path).literals("tickets", "status") == ["open"]


def proposed(repo):
    with repo.project() as project, project.lease() as world:
        return propose(world._store, world.tables(), Hints(repo.path))


@pytest.mark.parametrize(
    ("make", "script"), [(sqlite_world, SQLITE_SHOP), (postgres_world, POSTGRES_SHOP)], ids=["sqlite", "pg"]
)
def test_the_step_builds_with_sums_triggers_odd_types_small_tables_and_undeclared_links(repo, make, script):
    make(repo, script)
    proposal = proposed(repo)
    assert proposal.left_out == {}
    contract = repo.read("orch.yaml")
    contract["worlds"]["db"]["build"] += YAML(typ="safe").load(step_text(proposal))
    YAML().dump(contract, repo.path / "orch.yaml")
    with repo.project() as project, project.lease() as world:
        bills = world.query("SELECT total FROM bills JOIN buyers b ON b.id = buyer_id")
        assert sorted(row[0] for row in bills) == [12, 53, 122, 482]
        assert world.state("audit") == [{"note": "billed"}] * 4
        assert world.query("SELECT photo, active FROM buyers ORDER BY id")[0] == (b"data 1", 1)
        assert (world.count("channels"), world.count("settings")) == (2, 1)


def test_ordered_pairs_binary_keys_shares_and_folded_lists_get_varied_rows(repo):
    script = """
        CREATE TABLE people (
            id BLOB PRIMARY KEY, tier TEXT CHECK (lower(tier) IN ('a', 'b')), share REAL CHECK (share BETWEEN 0 AND 1));
        CREATE TABLE friends (a BLOB NOT NULL REFERENCES people, b BLOB NOT NULL REFERENCES people, CHECK (a < b));
    """
    sqlite_world(repo, script)
    rows = proposed(repo).rows
    assert [(row["tier"], row["share"]) for row in rows["people"][:2]] == [("a", 0.1), ("b", 0.25)]
    assert rows["friends"][0] == {"a": rows["people"][0]["id"], "b": rows["people"][1]["id"]}


def test_a_circle_of_required_keys_is_filled_before_what_hangs_from_it(repo):
    sqlite_world(repo, CIRCLE.format(egg="REFERENCES eggs (id)"))
    rows = proposed(repo).rows
    assert list(rows) == ["eggs", "hens", "coops"]
    assert {row["hen_id"] for row in rows["coops"] + rows["eggs"]} < {row["id"] for row in rows["hens"]}


def test_no_row_is_proposed_that_names_one_which_could_not_be_made(repo):
    sqlite_world(repo, CIRCLE.format(egg="REFERENCES eggs (id) CHECK (id = 1)"))
    proposal = proposed(repo)
    assert (proposal.rows, set(proposal.left_out)) == ({}, {"eggs", "hens", "coops"})


def test_a_circle_that_the_engine_enforces_is_named_as_the_reason(repo):
    postgres_world(repo, CIRCLE.format(egg="") + "ALTER TABLE hens ADD FOREIGN KEY (egg_id) REFERENCES eggs;")
    assert proposed(repo).left_out["eggs"].startswith("it and hens each need a row of the other first")


def test_a_contract_that_was_there_is_left_alone_and_a_note_gives_a_step_that_builds(repo):
    sqlite_world(repo, SQLITE)
    before = (repo.path / "orch.yaml").read_text()
    lines = repo.orch("provision").stdout.partition("add this to its `build`:\n")[2].splitlines()
    assert (repo.path / "orch.yaml").read_text() == before
    step = YAML(typ="safe").load(textwrap.dedent("\n".join(lines[: [line[0] for line in lines].index("✓")])))
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [{"file": "world.sql"}, *step]}})
    with repo.project() as project, project.lease() as world:
        assert world.count("stays") == 4


def test_only_tables_of_the_repos_own_with_no_row_at_all_are_an_empty_world():
    assert is_empty({"alembic_version": 1, "django_migrations": 18, "auth_permission": 24, "orders": 0})
    assert not is_empty({"orders": 0, "products": 1})
    assert not is_empty({"alembic_version": 0})
