import shutil

import pytest
from support import require

from orchestrator.errors import OrchError
from orchestrator.plugin import Address, Options, WorldUnavailable
from orchestrator.registry import installed

CAPABILITIES = "answer = {line.split()[1] for line in open('/proc/%s/status') if line.startswith('Cap')}"


@pytest.fixture
def greeter(library, inside, monkeypatch):
    """Sets worlds that say their name at hard-coded addresses."""

    class Listening(Options):
        listen: Address
        path: None = None

    class Greeter(installed().kinds["sqlite"]):
        id = "greeter"
        options_model = Listening

        @classmethod
        def addresses(cls, options):
            return [options.listen]

        def open(self, runtime, baseline):
            runtime.route(lambda peer: peer.sendall(self.name.encode()), self.options.listen)
            return super().open(runtime, baseline)

    monkeypatch.setitem(installed().kinds, "greeter", Greeter)
    return lambda **at: library.contract(worlds={name: {"kind": "greeter", "listen": at[name]} for name in at})


@pytest.fixture
def bubblewrap():
    require(shutil.which("bwrap"), "bubblewrap")


def test_hard_coded_names_and_low_ports_answer_in_every_lease_and_leave_no_capability(
    library, inside, greeter, bubblewrap
):
    addresses = {"first": "localhost:5432", "second": "DB:6543", "third": "api.internal:80"}
    greeter(**addresses)
    with library.project(sandbox="local") as project:
        for _ in range(2):
            with project.lease() as world:
                for name, address in addresses.items():
                    ask = f"socket.create_connection({tuple(address.split(':'))}).recv(9).decode()"
                    call = inside(world, f"answer = 'Error from ' + {ask}")  # a blocked host would make this a crash
                    assert (call.status, call.result) == ("refused", f"Error from {name}")
                for process in ("self", "1"):
                    assert list(inside(world, CAPABILITIES % process).result) == ["0" * 16]


def test_two_worlds_cannot_share_a_port(library, greeter, bubblewrap):
    greeter(first="one:5432", second="two:5432")
    with pytest.raises(WorldUnavailable, match=r"second cannot listen at two:5432.*a port of its own"):
        library.project(sandbox="local").__enter__()


@pytest.mark.parametrize("isolation", ["landlock"], indirect=True)
@pytest.mark.parametrize("sandbox", ["local", "unconfined"])
def test_a_hard_coded_address_is_refused_where_loopback_is_the_machines(library, greeter, isolation, sandbox):
    greeter(first="localhost:45432")
    with pytest.raises(OrchError, match=r"(?s)localhost:45432.*machine's own.*`env`.*docker.*bubblewrap"):
        library.project(sandbox=sandbox).__enter__()
