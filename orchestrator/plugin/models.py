"""What a plugin tells orch about the API of a model provider.

orch stands on both sides of such an API. To the agent it is the provider, so it reads requests and writes answers. For
the simulated user, the judge and `orch draft` it is a client, so it writes requests and reads answers. A protocol
translates both ways between the provider's JSON and the records below, and the rest of orch knows only those records.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar


@dataclass(frozen=True)
class ModelRequest:
    """An HTTP request to a provider."""

    path: str
    """The path and the query, starting with the protocol's `base_path`."""
    body: dict[str, Any] = field(default_factory=dict)
    """The JSON body. A GET has an empty one."""
    method: str = "POST"
    headers: Mapping[str, str] = field(default_factory=dict)
    """The headers, with their names in lower case."""

    @property
    def endpoint(self) -> str:
        """The path without its query or a trailing slash."""
        return self.path.partition("?")[0].rstrip("/")


@dataclass(frozen=True)
class ModelToolCall:
    """A model's call of a tool."""

    id: str
    name: str
    arguments: str
    """The arguments as the model wrote them, which may not be JSON."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """JSON that the provider wants back with this call in later requests, such as a signature."""


@dataclass(frozen=True)
class ModelMessage:
    """One message of a conversation with a model."""

    role: str
    """`system`, `user`, `assistant`, or `tool` for the result of a call."""
    text: str = ""
    calls: Sequence[ModelToolCall] = ()
    call_id: str | None = None
    """The id of the call whose result this is."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The `extra` of the answer that this message repeats. It may come from another protocol, so use only your keys."""


@dataclass(frozen=True)
class ModelPrompt:
    """What a request gives the model."""

    messages: Sequence[ModelMessage] = ()
    tools: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The JSON Schema of the arguments of each tool that is offered, by the tool's name."""
    tool_descriptions: Mapping[str, str] = field(default_factory=dict)
    """The description of each tool. `read_prompt` may leave this empty."""
    must_call: bool = False
    """True if the request forces the model to call a tool."""
    wants_json: bool = False
    """True if the request forces the model's text to be JSON."""
    continues: bool = False
    """True if the provider holds the earlier messages, so that a result may come without its call."""
    tools_from: str = ""
    """The id of an earlier answer, if the provider still holds the tools that were offered for it."""
    answer_schema: Mapping[str, Any] | None = None
    """In a request of orch's own, the JSON Schema that the answer's text should have. `write_request` may ignore it."""


@dataclass(frozen=True)
class ModelAnswer:
    """What a model answered."""

    id: str = ""
    text: str = ""
    calls: Sequence[ModelToolCall] = ()
    input_tokens: int = 0
    """The tokens that the model read, or 0 if the provider does not say."""
    output_tokens: int = 0
    extra: Mapping[str, Any] = field(default_factory=dict)
    """JSON that the provider wants back with this answer in later requests, such as the model's reasoning."""


@dataclass(frozen=True)
class ModelEvent:
    """One server-sent event of a streamed answer."""

    data: Any
    """The parsed JSON, or the text if it is not JSON."""
    name: str = ""


class ModelProtocol(ABC):
    """Everything that is true of one API for models, whose bodies are JSON and whose streams are server-sent events.

    orch makes instances with no arguments and calls them from several threads, so keep no state. Bodies come from
    agents and providers, so expect any JSON object. If a method raises in a trial, the trial is an `error`.
    """

    id: ClassVar[str]
    """The name by which `model.providers.NAME.api` selects the protocol."""

    url_variables: ClassVar[Sequence[str]] = ()
    """The variables from which SDKs read the base URL. In a trial, each holds the gateway's address.

    A protocol that has some is also a provider named by its `id`, which needs no entry in the contract.
    """

    default_url: ClassVar[str | None] = None
    """That provider's real base URL, as its SDKs take it."""

    key_variable: ClassVar[str | None] = None
    """The variable that holds that provider's key."""

    model_prefixes: ClassVar[Sequence[str]] = ()
    """How the names of that provider's models start. A role with such a model and no `provider` gets that provider."""

    base_path: ClassVar[str] = ""
    """What SDKs expect at the end of a base URL, such as `/v1`. It is empty if they add the version themselves."""

    key_headers: ClassVar[Mapping[str, str]] = {"authorization": "Bearer "}
    """The headers that can carry the key, in lower case, each with the text that comes before the key.

    The gateway puts the real key in those that a request has, or in the first if it has none of them.
    """

    unrecorded_fields: ClassVar[Sequence[str]] = ()
    """Fields of a request's body that do not affect the answer. They are neither recorded nor compared in replay."""

    unordered_fields: ClassVar[Sequence[str]] = ()
    """Names of lists in a request's body, such as its tools, whose order is no change in replay.

    A list of such a name inside one of them counts too.
    """

    # The agent's requests

    @abstractmethod
    def is_completion(self, request: ModelRequest) -> bool:
        """Return True if the request asks a model for an answer in this protocol.

        This is called first, for every request. The provider's own protocol is asked before the other installed ones,
        and the first that says yes handles the request.
        """

    def is_auxiliary(self, request: ModelRequest) -> bool:
        """Return True for another request that is safe to pass on with the user's key, such as a count of tokens.

        This is called when no protocol takes the request as a completion. The gateway passes on nothing else, because
        the key would also open the user's files and fine-tuning.
        """
        return False

    def held_id(self, request: ModelRequest) -> str:
        """Return the id of what an auxiliary request reads or changes in the user's account, or an empty string.

        Such a request is passed on only if an earlier answer in the same trial had that `id`.
        """
        return ""

    @abstractmethod
    def model_name(self, request: ModelRequest) -> str:
        """Return the model that any request names, or an empty string. It goes in the trial's `turns`."""

    @abstractmethod
    def is_streamed(self, request: ModelRequest) -> bool:
        """Return True if the request, which may be an auxiliary one, asks for its answer as a stream."""

    @abstractmethod
    def without_stream(self, request: ModelRequest) -> ModelRequest:
        """Return the request in the form that asks for a whole answer. It may be in that form already.

        Recordings keep and match requests in this form. It is also sent when a fault has to alter the answer.
        """

    @abstractmethod
    def read_prompt(self, request: ModelRequest) -> ModelPrompt:
        """Return what a completion request gives the model, for the script and the trial's `turns`.

        Each result must have the `call_id` of its call. If the API has no ids, make them from the calls' positions.
        """

    # Answers

    @abstractmethod
    def is_answer(self, body: dict[str, Any]) -> bool:
        """Return True if a live or recorded body with status 200 has the form of an answer to a completion request."""

    @abstractmethod
    def read_answer(self, body: dict[str, Any]) -> ModelAnswer:
        """Return the answer in a body for which `is_answer` is true. This is called for every answer, in every mode."""

    @abstractmethod
    def write_answer(self, answer: ModelAnswer, request: ModelRequest) -> dict[str, Any]:
        """Return the whole body in which the provider would give this answer to this request.

        This is called for scripted answers, and by `replace_arguments`, so a call's arguments may not be JSON.
        """

    def replace_arguments(self, body: dict[str, Any], arguments: str, request: ModelRequest) -> dict[str, Any]:
        """Return an answer's body with other arguments in its first call, for the fault `model_malformed`.

        The default writes the answer anew. Override it to keep what `ModelAnswer` does not hold, such as reasoning.
        """
        answer = self.read_answer(body)
        first, *others = answer.calls
        return self.write_answer(replace(answer, calls=[replace(first, arguments=arguments), *others]), request)

    def write_auxiliary(self, request: ModelRequest, tokens: int) -> dict[str, Any] | None:
        """Return the body with which a scripted run answers an auxiliary request, or None if it cannot.

        `tokens` is orch's estimate of the request's size, for an endpoint that counts tokens.
        """
        return None

    def write_held(
        self, request: ModelRequest, earlier: Sequence[tuple[ModelRequest, dict[str, Any]]]
    ) -> dict[str, Any] | None:
        """As `write_auxiliary`, for a request about what the provider holds, such as a conversation.

        This is called when `write_auxiliary` returns None. `earlier` has the trial's requests with their answers.
        """
        return None

    # Streams

    @abstractmethod
    def split_answer(self, body: dict[str, Any], request: ModelRequest) -> Iterable[ModelEvent]:
        """Return the events that stream a whole body, when a streamed answer is scripted or was recorded whole."""

    @abstractmethod
    def join_events(self, events: Sequence[ModelEvent]) -> dict[str, Any]:
        """Return the body that these events add up to.

        This is called when a live stream ends, and with the events so far when the agent leaves one early.
        """

    @abstractmethod
    def ends_answer(self, event: ModelEvent) -> bool:
        """Return True if a client may act on the answer once it has this event of a live stream.

        The gateway holds back that event and the rest until it has noted the exchange.
        """

    def is_complete(self, events: Sequence[ModelEvent]) -> bool:
        """Return True if a live stream that has ended gave its whole answer. If not, the provider has failed."""
        return any(self.ends_answer(event) for event in events)

    # Errors

    def write_error(self, status: int, message: str) -> dict[str, Any]:
        """Return the body of an error that the gateway itself gives the agent, such as an injected 429."""
        return {"error": {"message": message}}

    def read_error(self, body: dict[str, Any]) -> str:
        """Return the message of the error in a body, or an empty string if it holds none.

        This is also called for live bodies with status 200, because some routers report a failure in that way.
        """
        error = body.get("error")
        if isinstance(error, dict) and error.get("message"):
            return str(error["message"])
        return str(error or "")

    def is_account_error(self, message: str) -> bool:
        """Return True if the message of a 400, 413 or 422 is about the user's key or credit.

        Such an error is the provider's failure. Any other with those statuses is blamed on the agent's request.
        """
        return False

    # orch's own requests

    @abstractmethod
    def write_request(self, model: str, prompt: ModelPrompt, max_tokens: int) -> ModelRequest:
        """Return a completion request, without a key or a stream, for the simulated user, the judge or `orch draft`.

        The prompt's first message is its only `system` one, and the arguments of its calls are JSON objects.
        `max_tokens` is for an API that demands a limit on the answer. orch lays the role's `options` over the body.
        """

    def address_like(self, request: ModelRequest, agents_request: ModelRequest) -> ModelRequest:
        """Return a request from `write_request`, given the agent's latest one to the same provider.

        This is for a provider whose paths differ from the protocol's usual ones, in a way that the agent's SDK knows.
        """
        return request

    def list_models(self, send: Callable[[ModelRequest], dict[str, Any]]) -> list[str]:
        """Return the names of a server's models. `orch draft` calls this when the user has named none.

        `send` makes an auxiliary request and returns the body of its answer.
        """
        return []
