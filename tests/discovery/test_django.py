FILES = {
    "requirements.txt": "django>=5,<6\n",
    "manage.py": """
        import os, sys
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_.settings")
        from django.core.management import execute_from_command_line
        execute_from_command_line(sys.argv)
    """,
    "site_/__init__.py": "",
    "site_/settings.py": """
        from pathlib import Path
        BASE_DIR = Path(__file__).resolve().parent.parent
        SECRET_KEY, INSTALLED_APPS = "x", ["notes"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": BASE_DIR / "db.sqlite3"}}
    """,
    "notes/__init__.py": "",
    "notes/models.py": "from django.db import models\nclass Note(models.Model):\n    text = models.TextField()\n",
    "notes/tools.py": """
        from notes.models import Note

        def add_note(text: str):
            "Keep a note."
            return Note.objects.create(text=text).id

        TOOLS = [add_note]
    """,
}


def test_tools_that_import_djangos_models_pass_with_no_edit(repo):
    for name, text in FILES.items():
        repo.write(name, text)
    report = repo.do("provision")
    assert (report.gate, report.error) == ("passed", "") and report.worlds["db"].tables["notes_note"]
