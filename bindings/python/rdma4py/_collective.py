"""Refusing a collective call on all processes."""

import contextlib
from collections.abc import Iterator

from . import _core
from ._errors import Error, Status


def for_c(text: str) -> str:
    """The text without what a C string in UTF-8 cannot hold."""
    return text.replace("\0", " ").encode(errors="backslashreplace").decode()


@contextlib.contextmanager
def checks_of(context: _core.Context, call: str) -> Iterator[None]:
    """Encloses the checks of a collective call's arguments, but not the call itself.

    If they raise an exception, the other processes' call fails with its text, and does not wait.
    """
    try:
        yield
    except Exception as error:
        is_ours = isinstance(error, Error)
        status = error.status if isinstance(error, Error) else Status.ARGUMENT
        cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
        with contextlib.suppress(Error):
            context._refuse_collective(status, call, for_c(cause))
        raise
