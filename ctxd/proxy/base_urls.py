"""Makes, finds and revokes base URLs. Each has a secret token, and is bound to one upstream."""

import hashlib
import hmac
import re
import secrets
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct, msgpack
from msgspec.structs import replace
from yarl import URL

from ctxd.access import TokenFile
from ctxd.caller import Caller
from ctxd.conversations.target import Options
from ctxd.engine.engine import Engine
from ctxd.errors import InvalidArgument, NotFound, PermissionDenied
from ctxd.messages.entries import digest
from ctxd.store import base_urls, tips
from ctxd.store.base_urls import UrlTotals

_TOKEN_BYTES = 20
_ID_LENGTH = 16
_MAX_UPSTREAM_LENGTH = 2048
_MOST_CONVERSATIONS = 100
# An SDK would add such a path a second time, and a request with no path would not be fitted.
_ENDPOINT = re.compile(r"(?<!/)/(?:chat/completions|v1/messages|responses|api/chat)$")


class Binding(Struct, frozen=True):
    """All that a request to a base URL cannot choose."""

    upstream: str
    options: Options = Options()
    conversation: str = ""
    workspace: str = ""
    group: str = ""
    # The id of the access token that made it. Revoking that stops the URL.
    access_token: str = ""


class BaseUrl(NamedTuple):
    id: str
    token: str
    caller: Caller
    binding: Binding
    created: float
    totals: UrlTotals


class BaseUrls:
    """Its methods block. Nothing is cached, so a revocation holds on every replica at once."""

    def __init__(self, engine: Engine, access_tokens: TokenFile) -> None:
        self._access_tokens = access_tokens
        self._engine, self._database = engine, engine.database

    def create(self, caller: Caller, binding: Binding) -> BaseUrl:
        self._check_allowed(caller, binding.upstream)
        if endpoint := _ENDPOINT.search(binding.upstream):
            problem = f"Give the SDK's base URL as the upstream, without {endpoint[0]}."
            raise InvalidArgument("INVALID_UPSTREAM", problem)
        options, configuration = binding.options, self._engine.configurations.get(caller.tenant)
        # Raises now what every request would.
        configuration.budget(options.model, options.window or None, options.max_output or None)
        binding = replace(binding, access_token=caller.access_token)
        token, encoded = secrets.token_hex(_TOKEN_BYTES), msgpack.encode(binding)
        fingerprint, now = digest(bytes([caller.local]), encoded), self._engine.clock()
        row = base_urls.Row(
            _id_of(token),
            caller.tenant,
            caller.local,
            token,
            fingerprint,
            binding.group,
            now,
            encoded,
        )
        with self._database.writing() as connection:
            return _base_url(base_urls.add(connection, row))

    def with_token(self, token: str) -> BaseUrl:
        with self._database.reading() as connection:
            row = base_urls.find(connection, _id_of(token))
        if not (row and hmac.compare_digest(row.token, token)):
            raise no_such_base_url()
        found = _base_url(row)
        if (made_by := found.binding.access_token) and not self._access_tokens.has(made_by):
            raise no_such_base_url()
        self._check_allowed(found.caller, found.binding.upstream)
        return found

    def listed(self, caller: Caller, group: str, after: str, limit: int) -> list[BaseUrl]:
        with self._database.reading() as connection:
            return list(map(_base_url, base_urls.listed(connection, caller, group, after, limit)))

    def conversations(self, of: list[BaseUrl]) -> list[str]:
        with self._database.reading() as connection:
            return tips.conversation_ids(connection, [each.id for each in of], _MOST_CONVERSATIONS)

    def revoke(self, caller: Caller, id_or_url: str) -> str:
        """Returns its id, if there was one."""
        last_part = id_or_url.strip().rstrip("/").rpartition("/")[2].lower()
        id = last_part if len(last_part) == _ID_LENGTH else _id_of(last_part)
        with self._database.writing() as connection:
            return id if base_urls.remove(connection, caller, id) else ""

    def exist(self) -> bool:
        with self._database.reading() as connection:
            return base_urls.exist(connection)

    def _check_allowed(self, caller: Caller, upstream: str) -> None:
        if caller.local:
            return
        named = self._engine.configurations.get(caller.tenant).settings.proxy.upstreams
        if upstream not in map(normal_upstream, named):
            problem = "A network caller may use only an upstream that `proxy.upstreams` names."
            raise PermissionDenied("UPSTREAM_NOT_ALLOWED", problem)


def no_such_base_url() -> NotFound:
    problem = "There is no such base URL, or it was revoked. `ctxd proxy UPSTREAM` gives one."
    return NotFound("BASE_URL_NOT_FOUND", problem)


def normal_upstream(text: str) -> str:
    """In one spelling, with no slash at its end. No error quotes it, since it may hold a key."""
    text, problem = text.strip(), ""
    try:
        url = URL(text)
        if url.scheme not in ("http", "https") or not url.host or len(text.split()) > 1:
            raise ValueError
        if "@" in urlsplit(text).netloc or "?" in text or "#" in text:
            problem = "An upstream has no password and no query. Give keys to the SDK, as before."
        elif len(text) > _MAX_UPSTREAM_LENGTH:
            problem = f"An upstream has at most {_MAX_UPSTREAM_LENGTH:,} characters."
    except ValueError:
        problem = "An upstream is an http or https URL, such as https://api.openai.com/v1."
    if problem:
        raise InvalidArgument("INVALID_UPSTREAM", problem)
    return str(url).rstrip("/")


def _id_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()[:_ID_LENGTH]


def _base_url(row: base_urls.Row) -> BaseUrl:
    caller, binding = Caller(row.tenant, row.local), msgpack.decode(row.binding, type=Binding)
    return BaseUrl(row.id, row.token, caller, binding, row.created, row.totals)
