"""An agent that acts for one user finds nothing in rows that all belong to others."""

SCHEMA = """
    CREATE TABLE notes (id INTEGER PRIMARY KEY, owner TEXT NOT NULL, size INTEGER NOT NULL CHECK (size < 100));
    CREATE TABLE profiles (owner TEXT PRIMARY KEY);
"""


def test_some_made_up_rows_have_the_value_of_the_var_that_is_named_like_their_column(repo):
    repo.contract(worlds={"db": {"kind": "sqlite", "build": [{"sql": SCHEMA}]}}, vars={"owner": "noor", "size": 500})
    step = repo.orch("provision").stdout
    notes, profiles = step.split("profiles:")
    assert (notes.count("owner: noor"), notes.count("owner:"), profiles.count("owner: noor")) == (2, 4, 1), step
    assert "size: 500" not in step
