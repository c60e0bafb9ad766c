"""The values that a generated tool writes, and how common each is.

The answer key rests on one rule, which every value here must keep: if a value has a parameter, two different arguments
never give the same value at the same time and with the same luck. So a format for `hours` shows the hour, a hash is
never cut short, and a salt is stored with its hash.

The weights are an estimate of ordinary business apps. They are not to be tuned to what orch gets right.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .arguments import Parameter, Sort
from .drawing import Draw, Names


@dataclass(frozen=True)
class Value:
    name: str
    """Of its column, or of its field inside another value."""
    type: str
    kinds: tuple[str, ...]
    """The rows of the figures under which it is counted."""
    code: str = ""
    """A Python expression, which may use `db`, `owner` and the parameters. Without one, the column has a default."""
    default: str = ""
    parameters: tuple[Parameter, ...] = ()
    ignore: str | None = None
    """What follows `table.column` in the world's `ignore`, if it is listed there."""


# Each is a Python expression around a datetime, with its column's type and its weight.
_TIME_FORMATS = {
    ("{}.isoformat()", "timestamp"): 8,
    ("{}.isoformat()", "text"): 3,
    ("{}.strftime('%Y-%m-%d %H:%M:%S')", "timestamp"): 5,
    ("{}.strftime('%Y-%m-%dT%H:%M:%SZ')", "text"): 3,
    ("{}.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat(timespec='seconds')", "text"): 1,
    ("{}.strftime('%d/%m/%Y %H:%M')", "text"): 1,
    ("{}.strftime('%Y%m%d%H%M%S')", "text"): 1,
    ("{}.strftime('%a, %d %b %Y %H:%M:%S GMT')", "text"): 1,
    ("int({}.timestamp())", "integer"): 3,
    ("int({}.timestamp() * 1000)", "integer"): 2,
    ("{}.timestamp()", "real"): 2,
}
_DATE_FORMATS = {
    ("{}.date().isoformat()", "date"): 8,
    ("{}.strftime('%B %d, %Y')", "text"): 1,
    ("{}.strftime('%m/%d/%y')", "text"): 1,
}
_NUMBERS: tuple[Sort, ...] = ("amount", "days", "hours")
_PLAIN_NAMES: dict[Sort, tuple[str, ...]] = {
    "amount": ("quantity", "seats", "points", "fee"),
    "word": ("tier", "method", "category"),
    "code": ("coupon", "reference", "sku"),
    "address": ("address", "ship_to"),
    "date": ("starts_on", "visit_day"),
}


class Values:
    """Draws the values of one table. No two of them share a parameter."""

    def __init__(self, draw: Draw, table: str) -> None:
        self._draw = draw
        self._table = table
        self._parameters = Names("cents", "customer", "ref", "status", "code", "item")

    def for_insert(self) -> Value:
        by_database = {self.clock_default: 12.0, self.chance_default: 3, self.counter: 3}
        return self._draw.weighted(self._computed() | by_database)()

    def for_update(self) -> Value:
        return self._draw.weighted(self._computed())()

    def _computed(self) -> dict[Callable[[], Value], float]:
        return {
            self.plain: 22,
            self.timestamp: 12,
            self.deadline: 8,
            self.token: 7,
            self.short_code: 3,
            self.pick: 2,
            self.hash: 2,
            self.salted_hash: 2,
            self.free_text: 7,
            self.ignored: 2,
            self.json: 10,
            self.url: 2.5,
            self.prose: 4,
            self.pickle: 1,
            self.encoded: 0.5,
        }

    def _parameter(self, name: str, sort: Sort) -> Parameter:
        return Parameter(self._parameters.take(name), sort, type="int" if sort in _NUMBERS else "str")

    def plain(self) -> Value:
        sort = self._draw.one_of(*_PLAIN_NAMES)
        parameter = self._parameter(self._draw.one_of(*_PLAIN_NAMES[sort]), sort)
        if sort == "amount" and self._draw.chance(0.3):
            return Value("total", "real", ("plain",), f"round({parameter.name} * 1.19, 2)", parameters=(parameter,))
        column_type = {"amount": "integer", "date": "date"}.get(sort, "text")
        return Value(parameter.name, column_type, ("plain",), parameter.name, parameters=(parameter,))

    def free_text(self) -> Value:
        if "free_text" in self._draw.without:
            return self.plain()
        parameter = self._parameter(self._draw.one_of("reason", "comment", "summary"), "free text")
        return Value(parameter.name, "text", ("free_text",), parameter.name, parameters=(parameter,))

    def ignored(self) -> Value:
        parameter = self._parameter("channel", "ignored")
        return Value("channel", "text", ("ignore",), parameter.name, parameters=(parameter,), ignore="")

    # The clock.

    def timestamp(self) -> Value:
        template, column_type = self._draw.weighted(
            _TIME_FORMATS | {form: weight / 2 for form, weight in _DATE_FORMATS.items()}
        )
        name = self._draw.one_of("created_at", "recorded_at", "stamp", "seen")
        return Value(name, column_type, (_clock_kind(column_type),), template.format("now()"))

    def deadline(self) -> Value:
        if self._draw.chance(0.7):
            parameter = self._parameter("days", "days")
            template, column_type = self._draw.weighted(
                _TIME_FORMATS | {form: weight * 3 for form, weight in _DATE_FORMATS.items()}
            )
        else:
            parameter = self._parameter("hours", "hours")
            template, column_type = self._draw.weighted(_TIME_FORMATS)
        code = template.format(f"(now() + timedelta({parameter.sort}={parameter.name}))")
        name = self._draw.one_of("due", "expires_at", "valid_until")
        return Value(name, column_type, ("clock: due date",), code, parameters=(parameter,))

    def clock_default(self) -> Value:
        sqlite = {
            ("CURRENT_TIMESTAMP", "timestamp"): 8,
            ("(strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))", "timestamp"): 2,
            ("(strftime('%s', 'now'))", "integer"): 2,
            ("CURRENT_DATE", "date"): 1,
            ("(datetime('now', '+30 days'))", "timestamp"): 1,
        }
        postgres = {
            ("now()", "timestamp"): 9,
            ("clock_timestamp()", "timestamp"): 1,
            ("extract(epoch FROM now())", "integer"): 1,
            ("CURRENT_DATE", "date"): 1,
            ("(now() + interval '30 days')", "timestamp"): 1,
        }
        default, column_type = self._draw.weighted(self._draw.by_kind(sqlite, postgres))
        return Value(
            self._draw.one_of("created_at", "inserted", "added"), column_type, ("clock: default",), default=default
        )

    # Chance.

    def token(self) -> Value:
        name = self._draw.one_of("token", "external_id", "trace")
        if self._draw.chance(0.12):
            return Value(name, "text", ("chance: unseeded",), self._unseeded_text())
        code, column_type, kind = self._draw.one_of(
            ("str(uuid.uuid4())", "uuid", "chance: uuid4"),
            ("uuid.uuid4().hex", "text", "chance: uuid4"),
            ("'tx_' + uuid.uuid4().hex[:12]", "text", "chance: uuid4"),
            ("secrets.token_urlsafe(16)", "text", "chance: secrets"),
            ("secrets.token_hex(8)", "text", "chance: secrets"),
        )
        return Value(name, column_type, (kind,), code)

    def _unseeded_text(self) -> str:
        query = self._draw.by_kind("SELECT lower(hex(randomblob(12)))", "SELECT gen_random_uuid()")
        return f"db.one({query!r})"

    def short_code(self) -> Value:
        code, column_type = self._draw.one_of(
            ("random.randint(1000, 9999)", "integer"),
            ("str(secrets.randbelow(10**6)).zfill(6)", "text"),
            ("''.join(random.choices('ABCDEFGHJKLMNPQRSTUVWXYZ23456789', k=6))", "text"),
        )
        return Value(self._draw.one_of("pin", "confirmation"), column_type, ("chance: short code",), code)

    def pick(self) -> Value:
        if self._draw.chance(0.15):
            query = "SELECT name FROM desks ORDER BY random() LIMIT 1"
            return Value("desk", "text", ("chance: unseeded pick",), f"db.one({query!r})")
        desks = ["north", "south", "east"][: self._draw.one_of(2, 3)]
        return Value("desk", "text", ("chance: random.choice",), f"random.choice({desks})")

    def chance_default(self) -> Value:
        sqlite = (
            ("(lower(hex(randomblob(16))))", "text"),
            ("(randomblob(8))", "bytes"),
            ("(abs(random() / 10000000000000))", "integer"),
        )
        postgres = (
            ("gen_random_uuid()", "uuid"),
            ("md5(random()::text)", "text"),
            ("floor(random() * 1000000)", "integer"),
        )
        default, column_type = self._draw.one_of(*self._draw.by_kind(sqlite, postgres))
        return Value(self._draw.one_of("public_id", "nonce"), column_type, ("chance: unseeded",), default=default)

    def counter(self) -> Value:
        if self._draw.kind == "postgres" and self._draw.chance(0.5):
            return Value("number", "integer", ("counter: sequence",), default="nextval('numbers')")
        count = f"db.count({self._table!r})"
        code, column_type = self._draw.one_of(
            (count, "integer"), (f"'{{}}-{{:05}}'.format(now().year, {count})", "text")
        )
        return Value("number", column_type, ("counter",), code)

    # Hashes.

    def hash(self) -> Value:
        if self._draw.chance(0.2):
            return Value("etag", "text", ("hash: of the time",), "digest(owner, time.time())")
        parameter = replace(self._parameter("answer", "password"), place="a hash")
        return Value(
            "fingerprint", "text", ("hash: plain",), f"digest(owner, {parameter.name})", parameters=(parameter,)
        )

    def salted_hash(self) -> Value:
        parameter = replace(self._parameter("password", "password"), place="a salted hash")
        salt, kind = self._draw.weighted(
            {
                ("os.urandom(8).hex()", "hash: salted"): 4,
                ("secrets.token_hex(8)", "hash: salted"): 4,
                (self._unseeded_text(), "hash: unseeded salt"): 1,
            }
        )
        return Value("password_hash", "text", (kind,), f"salted({parameter.name}, {salt})", parameters=(parameter,))

    # Values that are made of others.

    def _parts(self, place: str, *, may_be_worded: bool = False) -> list[Value]:
        """Draw something that the agent gave and something that varies, in any order."""
        given = {self.plain: 6, self.deadline: 2, self.free_text: 2 if may_be_worded else 0}
        varying = {self.timestamp: 5, self.token: 4, self.short_code: 2, self.pick: 0.5}
        parts = [self._draw.weighted(given)() for _ in range(self._draw.one_of(1, 1, 2))]
        parts += [self._draw.weighted(varying)() for _ in range(self._draw.one_of(0, 1, 1, 2))]
        self._draw.random.shuffle(parts)
        names = Names()
        placed = []
        for part in parts:
            parameters = tuple(replace(parameter, place=place) for parameter in part.parameters)
            placed.append(replace(part, name=names.take(part.name), parameters=parameters))
        return placed

    def json(self) -> Value:
        parts = self._parts("JSON", may_be_worded=True)
        fields = _fields(parts)
        if self._draw.chance(0.3):
            fields = f"'type': 'created', 'data': {self._draw.one_of('{%s}', '[{%s}]') % fields}"
        ignore = None
        if "json_paths" not in self._draw.without and self._draw.chance(0.25):
            channel = replace(self.ignored(), kinds=("ignore: JSON path",))
            parts.append(channel)
            fields += f", 'meta': {{'channel': {channel.code}, 'version': 2}}"
            ignore = ".meta.channel"
        column_type = self._draw.one_of("json", "json", "text")
        value = _whole(self._draw.one_of("payload", "details"), column_type, "JSON", f"json.dumps({{{fields}}})", parts)
        return replace(value, ignore=ignore)

    def url(self) -> Value:
        parts = self._parts("a URL")
        return _whole(
            "link", "text", "URL", f"'https://app.example.test/open?' + urlencode({{{_fields(parts)}}})", parts
        )

    def prose(self) -> Value:
        parts = self._parts("prose", may_be_worded=True)
        separator = self._draw.one_of(", and ", ".\nAlso, ")
        text = "Hello, " + separator.join(f"your {part.name} is {{}}" for part in parts) + ". Thank you."
        code = f"{text!r}.format({', '.join(part.code for part in parts)})"
        return _whole("message", "text", "prose", code, parts)

    def pickle(self) -> Value:
        parts = self._parts("a pickle")
        return _whole("job", "bytes", "pickle", f"pickle.dumps({{{_fields(parts)}}})", parts)

    def encoded(self) -> Value:
        parts = self._parts("base64")
        code = f"base64.urlsafe_b64encode(json.dumps({{{_fields(parts)}}}).encode()).decode()"
        return _whole("claims", "text", "base64", code, parts)


def _clock_kind(column_type: str) -> str:
    return "clock: epoch" if column_type in ("integer", "real") else "clock: timestamp"


def _fields(parts: list[Value]) -> str:
    return ", ".join(f"{part.name!r}: {part.code}" for part in parts)


def _whole(name: str, column_type: str, kind: str, code: str, parts: list[Value]) -> Value:
    kinds = [f"inside: {kind}"]
    parameters: list[Parameter] = []
    for part in parts:
        kinds += part.kinds
        parameters += part.parameters
    return Value(name, column_type, tuple(kinds), code, parameters=tuple(parameters))
