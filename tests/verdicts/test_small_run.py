from pg_support import binaries

from verdicts.__main__ import main


def test_generated_cases_on_sqlite_and_postgres_all_get_their_verdict(tmp_path, capsys):
    binaries()
    status = main(["--seed", "2", "--cases", "60", "--jobs", "1", "--keep", str(tmp_path)])
    printed = capsys.readouterr().out
    assert status == 0, printed
    assert "Cases: 60." in printed
