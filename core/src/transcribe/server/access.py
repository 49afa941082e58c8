"""Who may use the server."""

import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from transcribe.server.errors import ApiError

KEY_PROTOCOL = "key."  # a browser cannot give a WebSocket headers, so it offers this and the key in hex as a protocol


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def check_access(connection: HTTPConnection, key: str | None) -> None:
    """A page elsewhere sends its Origin. One that has rebound its own name to this machine sends that as the Host."""
    host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        raise ApiError(403, "a page from another origin cannot use this server", code="origin_not_allowed")
    if not key and not is_loopback(_name_in(host)):
        raise ApiError(403, "without an API key, this server answers only to a loopback name", code="host_not_allowed")
    if key and connection.scope["path"].startswith("/v1") and not _has_key(connection, key.encode()):
        raise ApiError(401, "the API key is missing or wrong", code="invalid_api_key")


def _name_in(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


def _has_key(connection: HTTPConnection, key: bytes) -> bool:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    pairs = [(token.strip().encode("latin-1"), key)] if scheme.lower() == "bearer" else []
    pairs += [(p.encode(), f"{KEY_PROTOCOL}{key.hex()}".encode()) for p in connection.scope.get("subprotocols", ())]
    return any(hmac.compare_digest(*pair) for pair in pairs)
