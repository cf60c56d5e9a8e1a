"""CuTe's layouts: a nested shape, and a stride nested alike, that map coordinates to offsets in memory."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from ..errors import UsageError

IntTuple: TypeAlias = "int | tuple[IntTuple, ...]"


class Layout:
    """Strides count elements, and may be zero or negative. By default they are compact, the first leaf fastest."""

    __slots__ = ("_extents", "_shape", "_steps", "_stride")

    def __init__(self, shape: Any, stride: Any = None) -> None:
        self._shape = _checked(shape, "shape")
        self._extents = tuple(_leaves(self._shape))
        if min(self._extents, default=0) < 0:
            raise UsageError(f"the shape {_text(self._shape)} has a negative extent; only a stride may be negative")
        self._stride = self._nested(self._compact()) if stride is None else _checked(stride, "stride")
        self._steps = tuple(_leaves(self._stride))
        if not _congruent(self._shape, self._stride):
            raise UsageError(f"the stride of {self} is not nested like its shape; give one stride for each extent")

    @property
    def shape(self) -> IntTuple:
        return self._shape

    @property
    def stride(self) -> IntTuple:
        return self._stride

    @property
    def size(self) -> int:
        """The number of logical elements."""
        return math.prod(self._extents)

    @property
    def cosize(self) -> int:
        """The elements of memory from the lowest offset to the highest, gaps included."""
        reach = sum((extent - 1) * abs(step) for extent, step in zip(self._extents, self._steps, strict=True))
        return 1 + reach if self.size else 0

    def idx2crd(self, idx: int) -> IntTuple:
        """The coordinate of a logical index, which counts with the first leaf fastest. It wraps at `size`."""
        return self._coordinate(idx, self._compact())

    def get_hier_coord(self, idx: int) -> IntTuple:
        """The coordinate of the offset `idx` in memory. It inverts a compact layout, and a broadcast mode gets 0."""
        if min(self._steps, default=0) < 0:
            raise UsageError(f"get_hier_coord has no meaning for {self}, which has a negative stride; use idx2crd")
        return self._coordinate(idx, self._steps)

    def __call__(self, *coordinate: Any) -> int:
        """The offset of a logical index, or of a coordinate. An index may stand for any nested mode of it."""
        return _offset(_checked(coordinate[0] if len(coordinate) == 1 else coordinate, "coordinate"), self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and (self._shape, self._stride) == (other._shape, other._stride)

    def __hash__(self) -> int:
        return hash((self._shape, self._stride))

    def __str__(self) -> str:
        return f"{_text(self._shape)}:{_text(self._stride)}"

    def __repr__(self) -> str:
        return f"Layout({self._shape!r}, {self._stride!r})"

    def _compact(self) -> Iterable[int]:
        return itertools.accumulate(self._extents, operator.mul, initial=1)

    def _coordinate(self, index: int, steps: Iterable[int]) -> IntTuple:
        if not self.size:
            raise UsageError(f"the layout {self} has no elements, so nothing has a coordinate; check its size first")
        index = _integer(index, "index")
        pairs = zip(self._extents, steps, strict=False)
        return self._nested(index // step % extent if step else 0 for extent, step in pairs)

    def _nested(self, leaves: Iterable[int]) -> IntTuple:
        return _nested_like(self._shape, iter(leaves))


def touched(layout: Layout, element_size: int = 1) -> int:
    """How much memory the elements take: exact unless modes both overlap and leave gaps, and never too little.

    The strides, `element_size` and the result are in one unit.
    """
    if not layout.size:
        return 0
    count = math.prod(extent for extent, step in zip(layout._extents, layout._steps, strict=True) if step)
    return min(count * element_size, layout.cosize - 1 + element_size)


def _offset(coordinate: IntTuple, layout: Layout) -> int:
    shape, stride = layout.shape, layout.stride
    if isinstance(coordinate, int):
        return sum(map(operator.mul, _leaves(layout.idx2crd(coordinate)), layout._steps))
    if isinstance(shape, int) or isinstance(stride, int) or len(coordinate) != len(shape):
        raise UsageError(f"the coordinate {_text(coordinate)} does not fit {layout}; give one entry for each mode")
    return sum(map(_offset, coordinate, map(Layout, shape, stride)))


def _checked(value: Any, what: str) -> IntTuple:
    return tuple(_checked(part, what) for part in value) if isinstance(value, tuple | list) else _integer(value, what)


def _integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise UsageError(f"the {what} holds {value!r}, which is no integer; give concrete whole numbers") from None


def _leaves(value: IntTuple) -> Iterator[int]:
    if isinstance(value, int):
        yield value
    else:
        for part in value:
            yield from _leaves(part)


def _nested_like(shape: IntTuple, leaves: Iterator[int]) -> IntTuple:
    return next(leaves) if isinstance(shape, int) else tuple(_nested_like(part, leaves) for part in shape)


def _congruent(one: IntTuple, other: IntTuple) -> bool:
    if isinstance(one, int) or isinstance(other, int):
        return isinstance(one, int) and isinstance(other, int)
    return len(one) == len(other) and all(map(_congruent, one, other))


def _text(value: IntTuple) -> str:
    return str(value) if isinstance(value, int) else f"({','.join(map(_text, value))})"
