"""An operator's flops and bytes, from the shapes of its tensors. No tensor's data is read."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import flop_counter

from ...tensors import Layout, bits, nbytes
from ...tensors.layout import touched

_Tensor, _Parameter, _STRIDED = torch.Tensor, torch.nn.Parameter, torch.strided
_OF_SHAPES = flop_counter.shape_wrapper(len).__code__  # of the formulas that see no more than shapes
_MOST_SIGNATURES = 1024


def _names(words: str) -> frozenset[str]:
    return frozenset(f"aten::{word}" for word in words.split())


_MOVES_NOTHING = _names(
    "empty empty_like empty_strided empty_permuted new_empty new_empty_strided resize_ resize_as_ set_ _unsafe_view "
    "unsafe_split unsafe_split_with_sizes unsafe_chunk record_stream is_pinned is_same_size is_contiguous is_set_to "
    "_has_compatible_shallow_copy_type size stride dim numel storage_offset"
)
# The first argument is not read: it gives a shape, or is overwritten.
_IGNORES_FIRST = _names(
    "zeros_like ones_like full_like rand_like randn_like randint_like new_zeros new_ones new_full "
    "copy_ _foreach_copy_ fill_ zero_ _foreach_zero_ normal_ uniform_ random_ bernoulli_ exponential_"
)
_IGNORES_SECOND = _names("nll_loss_backward nll_loss2d_backward")
# Only as much of the first argument is touched as the result holds, or as the greatest other argument does.
_GATHERS = _names("embedding index index_select gather take nll_loss_forward nll_loss2d_forward")
_SCATTERS = _names("index_put_ _index_put_impl_ index_add_ index_copy_ scatter_ scatter_add_ scatter_reduce_")

_aten = torch.ops.aten
# PyTorch has no formula for attention on the CPU. The arguments start as those of the GPU's operators do.
_ALIKE = {
    _aten._scaled_dot_product_flash_attention_for_cpu: _aten._scaled_dot_product_flash_attention,
    _aten._scaled_dot_product_flash_attention_for_cpu_backward: _aten._scaled_dot_product_flash_attention_backward,
}


def cost_of(operator: Any) -> Callable[[Any, Any, Any], dict[str, int]] | None:
    """Gives a call's metrics from its args, kwargs and result. None for an operator that moves no data, as a view."""
    is_free = operator.is_view or torch.Tag.inplace_view in operator.tags or operator._schema.name in _MOVES_NOTHING
    if is_free or operator.namespace == "inductor":
        return None
    cost = _Cost(operator)
    return cost.remembered if cost.is_by_shapes else cost.worked_out


class _Cost:
    """Bytes are each input read once and each output written once, which is the least that a kernel can move."""

    def __init__(self, operator: Any) -> None:
        schema, packet = operator._schema, operator.overloadpacket
        self._passes: dict[str, int] = {}  # over each argument
        for place, argument in enumerate(schema.arguments):
            is_read = not argument.is_out and schema.name not in (_IGNORES_FIRST, _IGNORES_SECOND, ())[min(place, 2)]
            is_written = bool(argument.alias_info and argument.alias_info.is_write)
            self._passes[argument.name] = is_read + is_written if "Tensor" in str(argument.type) else 0
        self._positions = [(place, passes) for place, passes in enumerate(self._passes.values()) if passes]
        self._has_new_results = not any(result.alias_info for result in schema.returns)
        self._gathers, self._scatters = schema.name in _GATHERS, schema.name in _SCATTERS
        self._formula: Any = flop_counter.flop_registry.get(packet) or flop_counter.flop_registry.get(
            _ALIKE.get(packet)
        )
        self.is_by_shapes = getattr(self._formula, "__code__", None) is _OF_SHAPES
        self._known: dict[tuple[Any, ...], dict[str, int]] = {}

    def remembered(self, args: Any, kwargs: Any, result: Any) -> dict[str, int]:
        """A formula takes longer than a small matmul does."""
        if type(result) is _Tensor and result.is_meta:
            return {}
        key = tuple(map(_signature, (*args, *kwargs.items()) if kwargs else args))
        if (found := self._known.get(key)) is None:
            if len(self._known) >= _MOST_SIGNATURES:
                self._known.clear()
            found = self._known[key] = self.worked_out(args, kwargs, result)
        return found

    def worked_out(self, args: Any, kwargs: Any, result: Any) -> dict[str, int]:
        if type(result) is _Tensor and result.is_meta:
            return {}
        moved = written = _bytes(result) if self._has_new_results else 0
        for place, passes in self._positions:
            if place < len(args):
                moved += passes * _bytes(args[place])
        for name in kwargs:
            if passes := self._passes[name]:
                moved += passes * _bytes(kwargs[name])
        if self._gathers:
            moved -= max(_bytes(args[0]) - written, 0)
        elif self._scatters:
            moved -= 2 * max(_bytes(args[0]) - max(map(_bytes, args[1:])), 0)
        return {"bytes": moved, **self._flops(args, kwargs, result)} if self._formula else {"bytes": moved}

    def _flops(self, args: Any, kwargs: Any, result: Any) -> dict[str, int]:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, _Tensor)]
        if not self.is_by_shapes and any(t.dtype is torch.int32 and t.ndim == 1 and not t.is_cpu for t in tensors):
            raise ValueError("the formula would wait for the device, to read the lengths of the sequences")
        dtype = next((tensor for tensor in tensors if tensor.ndim > 1), tensors[0]).dtype  # a bias may have another
        width = bits(dtype) // (2 if dtype.is_complex else 1)
        return {f"flops{width}": int(self._formula(*args, **kwargs, out_val=result))}


def _bytes(value: Any) -> int:
    if type(value) is _Tensor or type(value) is _Parameter:
        try:
            if value.is_contiguous():
                return value.nbytes  # type: ignore[no-any-return]
            if value.layout is _STRIDED:
                return _span(value.shape, value.stride(), value.itemsize)
        except RuntimeError:  # it is nested, or of a layout that has no such notions
            pass
    if isinstance(value, list | tuple):
        return sum(map(_bytes, value))
    return nbytes(value) if isinstance(value, _Tensor) else 0


@functools.lru_cache(_MOST_SIGNATURES)
def _span(shape: tuple[int, ...], stride: tuple[int, ...], itemsize: int) -> int:
    return touched(Layout(shape, stride)) * itemsize


def _signature(value: Any) -> Any:
    """All that an argument's share in the cost depends on. It holds no tensor."""
    if isinstance(value, _Tensor):
        return value.shape, value.stride() if value.layout is _STRIDED else nbytes(value), value.dtype
    return tuple(map(_signature, value)) if isinstance(value, list | tuple) else value
