"""The sizes of tensors and of their types, for a scope's `bytes` and `flops<width>`.

Tensors are known by their attributes, so no array library is imported, and their data is never read.
"""

from .dtypes import bits
from .layout import Layout
from .memory import nbytes

__all__ = ["Layout", "bits", "nbytes"]
