"""NVIDIA GPUs, through CUPTI."""

from .adapter import Cupti

BACKEND = Cupti()
