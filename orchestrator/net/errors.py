"""The ways in which a request can fail. No message quotes the request, which may hold a key or a password."""


class InvalidRequest(ValueError):
    """The URL, a header or the user's proxy setting is one that HTTP cannot carry. Nothing was sent."""


class NotConnected(ConnectionError):
    """No connection was made, so the server has not seen the request."""


class UntrustedCertificate(NotConnected):
    """The server's certificate could not be verified."""


class ConnectTimedOut(NotConnected):
    """The time ran out before a connection was made."""


class BrokenOff(ConnectionError):
    """A connection was made, but it ended without a whole response. The server may have acted on the request."""


class TimedOut(TimeoutError):
    """A connection was made, but the time ran out before the response was whole."""


class TooLarge(Exception):
    """The body of the response is longer than the caller allows."""
