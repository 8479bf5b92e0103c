"""The plans whose caller names the other end of each message: list plans and face plans."""

from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from . import _arrays
from ._errors import ArgumentTypeError, ArgumentValueError
from ._grid import SIZE_LIMIT, integer
from ._models import Cell, Model
from ._types import HostArray, Values

_TAG_LIMIT = 2**31


class List(NamedTuple):
    """The positions, along an array's first axis, of the cells that go to `pid` and come from it.

    The ith cell that one end sends is the ith that the other receives. As in MPI, a send matches a
    receive with the same tag, in order. A pid of None does nothing.
    """

    pid: SupportsIndex | None
    send: Values = ()
    receive: Values = ()
    send_tag: SupportsIndex = 0
    receive_tag: SupportsIndex = 0


class Face(NamedTuple):
    """The numbers of elements that go to `pid` and come from it. Faces match as lists do."""

    pid: SupportsIndex | None
    send_size: SupportsIndex = 0
    receive_size: SupportsIndex = 0
    send_tag: SupportsIndex = 0
    receive_tag: SupportsIndex = 0


def pid_or_none(pid: SupportsIndex | None, role: str, nprocs: int) -> int | None:
    return None if pid is None else integer(pid, role, 0, nprocs)


def bytes_of(count: SupportsIndex, role: str, cell: Cell) -> int:
    return integer(count, role, 0, SIZE_LIMIT // cell.size) * cell.size


def _envelope(
    entry: List | Face, kind: type, role: str, nprocs: int
) -> tuple[int | None, int, int]:
    if not isinstance(entry, kind):
        raise ArgumentTypeError(f"{role} is a {type(entry).__name__}, not a {kind.__name__}")
    tags = entry.send_tag, entry.receive_tag
    send_tag, receive_tag = (integer(t, f"a tag of {role}", -_TAG_LIMIT, _TAG_LIMIT) for t in tags)
    return pid_or_none(entry.pid, f"the pid of {role}", nprocs), send_tag, receive_tag


def read_faces(faces: Iterable[Face], cell: Cell, nprocs: int) -> tuple[tuple[Any, ...], ...]:
    rows = []
    for i, face in enumerate(faces):
        pid, *tags = _envelope(face, Face, f"face {i}", nprocs)
        sent = bytes_of(face.send_size, f"the send_size of face {i}", cell)
        received = bytes_of(face.receive_size, f"the receive_size of face {i}", cell)
        rows.append((pid, sent, received, *tags))
    return tuple(rows)


def _positions(values: Values, role: str) -> HostArray:
    """A copy, which no other thread can change between these checks and the library."""
    positions = _arrays.as_integers(values, role).flatten()
    if positions.size and positions.min() < 0:
        raise ArgumentValueError(f"{role} has the position {positions.min()}, which is negative")
    return positions


def _check_received_once(receives: list[HostArray]) -> None:
    """The library checks this too, but would give the position in memory, not that in a view."""
    ordered = np.sort(np.concatenate([np.empty(0, np.int64), *receives]))
    for position in ordered[1:][ordered[1:] == ordered[:-1]]:
        raise ArgumentValueError(f"position {position} is received twice")


def read_lists(
    lists: Iterable[List], cell: Cell, step: int, nfields: int, nprocs: int
) -> tuple[tuple[Model, ...], tuple[tuple[Any, ...], ...]]:
    """The models of arrays whose cells are `step` apart, and the lists for the library."""
    rows: list[tuple[Any, ...]] = []
    for i, entry in enumerate(lists):
        pid, *tags = _envelope(entry, List, f"list {i}", nprocs)
        send = _positions(() if pid is None else entry.send, f"the send of list {i}")
        receive = _positions(() if pid is None else entry.receive, f"the receive of list {i}")
        rows.append((pid, send, receive, *tags))
    sides = [side for row in rows for side in row[1:3] if side.size]
    length = max((int(side.max()) + 1 for side in sides), default=0)
    model = Model.of_cells("the array", cell, (length,), (step,))._replace(
        is_written=(any(row[2].size for row in rows), any(row[1].size for row in rows)),
        may_be_longer=True,
    )
    if step != 1:
        _check_received_once([row[2] for row in rows])
        for side in sides:
            side[...] = side * step - model.shift // cell.size
    return tuple(model._replace(role=f"array {i}") for i in range(nfields)), tuple(rows)
