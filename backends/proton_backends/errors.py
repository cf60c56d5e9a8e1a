"""The base of all expected failures. It lives here because this package is imported by the other two."""


class ProtonError(Exception):
    """An expected failure. Its message is one line with the cause and the next step."""


class BackendError(ProtonError, RuntimeError):
    """A device or its vendor library cannot be used for recording."""
