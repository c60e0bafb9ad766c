"""The report as one web page."""

from orchestrator.plugin import Report, Reporter


class Html(Reporter):
    """One page that needs no other file and no network."""

    id = "html"

    def finish(self, report: Report) -> None:
        from .page import render  # Jinja is slow to import, and every command loads the reporters

        self.stream.write(render(report))
