"""AMD GPUs, through rocprofiler-sdk."""

from .adapter import Rocprofiler

BACKEND = Rocprofiler()
