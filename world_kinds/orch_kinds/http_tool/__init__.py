"""The `http_tool` kind: the repo's own service, or a stand-in for a third party's, behind a recording proxy."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.plugin import Address, Kind, Runtime, Sample, Store, hookimpl

from .document_files import document_files
from .options import HttpOptions

if TYPE_CHECKING:
    from orch_kinds.serving.service import Service


class HttpTool(Kind[HttpOptions]):
    """An HTTP service whose routes are tools."""

    id = "http_tool"
    options_model = HttpOptions
    placeholders = ("url", "host", "port")
    runs_code = True
    serves_tools = True

    def clock_obstacle(self) -> str:
        return ""

    def open(self, runtime: Runtime, baseline: Path | None) -> Store:
        from .stand_in import StandIn
        from .store import ServiceStore

        if self.options.responses is not None:
            return StandIn(self, runtime, baseline)
        return ServiceStore(self, runtime, baseline, self._service(runtime))

    def _service(self, runtime: Runtime) -> "Service":
        from orch_kinds.compose import compose_service
        from orch_kinds.serving.service import CommandService

        options = self.options
        if options.compose is not None:
            return compose_service(self.host, runtime, options.compose, options.uses, options.port)
        port = options.port or runtime.free_port()
        # Within `run`, the placeholders name the service itself and not its proxy.
        own_placeholders = {"port": port, "host": "127.0.0.1", "url": f"http://127.0.0.1:{port}"}
        return CommandService(runtime, lambda: runtime.options(**own_placeholders).run, port)

    @classmethod
    def uses(cls, options: HttpOptions) -> Sequence[str]:
        return options.uses

    @classmethod
    def stands_in(cls, options: HttpOptions) -> bool:
        return options.responses is not None

    @classmethod
    def bypass(cls, options: HttpOptions, *, may_have_own_copy: bool) -> str:
        if options.port:
            return (
                f"Requests straight to port {options.port} are not recorded. "
                "Remove `port`, start it on ${port}, and give the address that the agent uses as `listen`."
            )
        return ""

    @classmethod
    def addresses(cls, options: HttpOptions) -> Sequence[Address]:
        return [options.listen] if options.listen else []

    @classmethod
    def files(cls, options: HttpOptions, repo: Path) -> Sequence[Path]:
        is_in_repo = options.openapi and not options.openapi.startswith("/")
        return document_files(repo, str(options.openapi)) if is_in_repo else []

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        from .samples import SAMPLES

        return SAMPLES


@hookimpl
def orch_kinds() -> list[type[HttpTool]]:
    return [HttpTool]
