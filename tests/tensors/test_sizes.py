import ctypes
import subprocess
import sys
import warnings
import weakref
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch

from proton_py import ProtonError
from proton_py.tensors import bits, dlpack, nbytes

INTEGERS = {f"{sign}int{width}": width for sign in ("", "u") for width in (8, 16, 32, 64)}
COMMON = {"bool": 1, "float16": 16, "float32": 32, "float64": 64, "complex64": 64, "complex128": 128, **INTEGERS}
FP8 = ["float8_e5m2", "float8_e4m3fn", "float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz"]
ML_DTYPES = {
    **dict.fromkeys([*FP8, "float8_e4m3", "float8_e4m3b11fnuz", "float8_e5m3fnu", "float8_e3m4"], 8),
    **{f"{sign}int{width}": width for sign in ("", "u") for width in (1, 2, 4)},
    "bfloat16": 16,
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
    "float4_e2m1fn": 4,
    "complex32": 32,
    "bcomplex32": 32,
}
TORCH = {
    **COMMON,
    **dict.fromkeys([*FP8, "bits8", "qint8", "quint8"], 8),
    **{f"{sign}int{width}": width for sign in ("", "u") for width in range(1, 8)},
    "bfloat16": 16,
    "complex32": 32,
    "float4_e2m1fn_x2": 4,
    "quint4x2": 4,
    "quint2x4": 2,
    "qint32": 32,
    "bits4x2": 4,
    "bits2x4": 2,
    "bits1x8": 1,
    "bits16": 16,
}
# The name of the class, its `width`, and the bits of one value.
CUTE = [
    *((name.title(), width, width) for name, width in INTEGERS.items()),
    *((f"Float8{kind}", 8, 8) for kind in ("E5M2", "E4M3FN", "E8M0FNU", "E4M3", "E4M3B11FNUZ")),
    *(("Boolean", 1, 1), ("Int4", 4, 4), ("Int128", 128, 128), ("Uint128", 128, 128), ("FloatNV8E5M3FNU", 8, 8)),
    *(("Float16", 16, 16), ("BFloat16", 16, 16), ("Float32", 32, 32), ("TFloat32", 32, 32), ("Float64", 64, 64)),
    *(("Float6E2M3FN", 6, 6), ("Float6E3M2FN", 6, 6), ("Float6E2M3FNx4", 24, 6), ("Float6E3M2FNx4", 24, 6)),
    *(("Float4E2M1FN", 4, 4), ("Float4E2M1FNx2", 8, 4)),
]


def cute_type(name, width):
    return type(name, (), {"width": width})


class CuteTensor:
    """What `cute.runtime.from_dlpack` returns, as far as it can be seen from outside a kernel."""

    def __init__(self, element_type, shape, stride):
        self.element_type = self.dtype = element_type
        self.shape, self.stride = shape, stride

    @property
    def layout(self):
        raise NotImplementedError


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(("name", "width"), (COMMON | ML_DTYPES).items())
def test_numpy_and_ml_dtypes_never_pack(name, width):
    scalar = getattr(np if name in COMMON else ml_dtypes, name)
    array = np.zeros(5, scalar)
    assert bits(scalar) == bits(array.dtype) == bits(name) == bits(array) == width
    assert nbytes(array) == 5 * max(width // 8, 1)


@pytest.mark.parametrize(("name", "width"), TORCH.items())
def test_torch_types(name, width):
    assert bits(getattr(torch, name)) == bits(f"torch.{name}") == width
    if not name.startswith("q"):
        tensor = torch.zeros(80, dtype=torch.uint8).view(getattr(torch, name))
        assert (bits(tensor), nbytes(tensor)) == (width, 80)


@pytest.mark.parametrize(("name", "element", "width"), CUTE)
def test_cute_types_pack(name, element, width):
    tensor = CuteTensor(cute_type(name, element), (2, (3, 4)), (12, (1, 3)))
    assert bits(tensor.element_type) == bits(tensor) == width
    assert nbytes(tensor) == (24 if name == "Boolean" else 3 * element)


def test_a_part_of_a_byte_is_a_whole_one():
    assert nbytes(CuteTensor(cute_type("Float4E2M1FN", 4), (5,), (1,))) == 3
    assert nbytes(CuteTensor(cute_type("Float6E2M3FN", 6), (5,), (1,))) == 4


def test_triton_types():
    language = pytest.importorskip("triton.language")
    types = [kind for kind in vars(language).values() if type(kind) is language.dtype and kind.name != "void"]
    assert len(types) > 12 and [bits(kind) for kind in types] == [kind.primitive_bitwidth for kind in types]


def test_other_spellings_of_types():
    assert [bits(name) for name in ("fp8e4nv", "bf16", "fp32", "i64")] == [8, 16, 32, 64]
    assert [bits(kind) for kind in (bool, float, np.longlong, np.dtype(">f4"))] == [1, 64, 64, 32]
    assert [bits(kind) for kind in ((6, 8, 1), (17, 4, 2), SimpleNamespace(code=15, bits=6, lanes=1))] == [1, 4, 6]


@pytest.mark.parametrize("code", ["f4", "i8", "u1"])
def test_a_code_that_numpy_reads_as_bytes_is_not_read_as_bits(code):
    with pytest.raises(ValueError, match="bytes or bits"):
        bits(code)


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDLPack, lambda array: array.__dlpack__(), memoryview])
def test_views_of_an_array(wrap):
    array = np.zeros((4, 6), np.float32)
    strided = np.lib.stride_tricks.as_strided
    views = [array, array.T, array[::-1], array[:, ::2], array[:0], array[0, 0, ...]]
    views += [strided(array, (5, 6), (0, 4)), strided(array, (3, 3), (4, 4))]
    assert [nbytes(wrap(view)) for view in views] == [96, 96, 96, 48, 0, 4, 24, 20]


def test_a_stride_that_is_no_multiple_of_the_element():
    assert nbytes(np.zeros(10, [("flag", "u1"), ("value", "f4")])["value"]) == 40


def test_torch_views_and_storage_formats():
    dense = torch.eye(4)
    assert [nbytes(view) for view in (dense.t(), dense[0].expand(9, 4), dense[:, :1], dense[:0])] == [64, 16, 16, 0]
    assert nbytes(torch.empty(3, 5, device="meta", dtype=torch.bfloat16)) == 30
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert nbytes(dense.to_sparse()) == 2 * 4 * 8 + 4 * 4
        assert nbytes(dense.to_sparse_csr()) == 5 * 8 + 4 * 8 + 4 * 4
        assert nbytes(torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])) == 20
        quantised = torch.quantize_per_tensor(dense, 1.0, 0, torch.quint4x2)
        assert nbytes(quantised) == quantised.untyped_storage().nbytes() == 8


def test_dlpack_from_torch_counts_lanes():
    packed = OnlyDLPack(torch.zeros(10, dtype=torch.uint8).view(torch.float4_e2m1fn_x2))
    assert (bits(packed), nbytes(packed)) == (4, 10)
    flags = OnlyDLPack(torch.zeros(10, dtype=torch.bool))
    assert (bits(flags), nbytes(flags)) == (1, 10)


@pytest.mark.parametrize(("flags", "expected"), [(0, 4), (1 << 2, 5)])
def test_dlpack_packs_unless_it_says_padded(flags, expected):
    shape = (ctypes.c_int64 * 1)(5)
    managed = dlpack._Versioned(1, 1, flags=flags, tensor=dlpack._Tensor(ndim=1, code=15, bits=6, lanes=1, shape=shape))
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    name = b"dltensor_versioned"
    assert nbytes(signature(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(managed), name, None)) == expected


def test_dlpack_keeps_nothing_alive_and_uses_nothing_up():
    array = np.zeros(3)
    alive = weakref.ref(array)
    assert nbytes(OnlyDLPack(array)) == 24
    del array
    assert alive() is None
    capsule = torch.ones(3).__dlpack__()
    assert nbytes(capsule) == 12
    assert torch.from_dlpack(capsule).tolist() == [1, 1, 1]
    with pytest.raises(ProtonError, match="used up"):
        nbytes(capsule)


@pytest.mark.parametrize("wrong", ["float", "text", None, 16, np.dtype("U3"), np.floating, cute_type("Float", 32)])
def test_what_has_no_width_is_refused(wrong):
    with pytest.raises(ProtonError, match="no number type of known width"):
        bits(wrong)


def test_what_has_no_size_is_refused():
    half = cute_type("Float16", 16)
    with pytest.raises(ProtonError, match="has no shape and type"):
        nbytes(SimpleNamespace(dtype=half))  # a pointer
    with pytest.raises(ProtonError, match="no integer; give concrete"):
        nbytes(CuteTensor(half, (object(), 4), (4, 1)))


def test_no_array_library_is_imported():
    code = "import sys, proton_py.tensors as t; t.bits('float16'); print({'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
