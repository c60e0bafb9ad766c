"""Hosts and ports, and which of them are reached through the user's own proxy."""

from urllib.parse import urlsplit

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def split_address(address: str) -> tuple[str, int | None]:
    """Return the host of `host[:port]` in lower case, and the port. A malformed address raises `ValueError`."""
    parts = urlsplit(f"//{address}")
    host = parts.hostname or ""
    return host.removesuffix("."), parts.port


def join_address(host: str, port: int) -> str:
    if ":" in host:
        return f"[{host}]:{port}"
    return f"{host}:{port}"


def users_proxy(host: str, port: int, *schemes: str) -> str | None:
    """Return the URL of the proxy that the environment sets for this host, or None to connect directly.

    The first of `schemes` that has a variable counts: "https" stands for HTTPS_PROXY, and "all" for ALL_PROXY.
    """
    if host in LOOPBACK:
        return None

    from urllib import request  # slow to import, and most runs reach no other host

    proxies = request.getproxies_environment()
    if request.proxy_bypass_environment(join_address(host, port), proxies):  # type: ignore[attr-defined]
        return None
    for scheme in schemes:
        url = proxies.get(scheme)
        if url:
            return url if "://" in url else f"http://{url}"
    return None
