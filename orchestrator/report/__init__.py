"""The built-in reporters. They register through the same hook as a plugin's."""

from orchestrator.plugin import Report, Reporter, hookimpl

from .annotations import Annotations
from .atif import Atif
from .html import Html
from .junit import Junit
from .markdown import Markdown
from .otel import Otel
from .terminal import Terminal


class Json(Reporter):
    """The whole report as one JSON document."""

    id = "json"

    def finish(self, report: Report) -> None:
        self.stream.write(report.model_dump_json(indent=1, ensure_ascii=True) + "\n")


@hookimpl
def orch_reporters() -> list[type[Reporter]]:
    return [Terminal, Json, Html, Junit, Markdown, Annotations, Atif, Otel]
