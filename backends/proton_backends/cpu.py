"""The backend for machines with no GPU. Scopes are timed on every backend, so it has nothing to attach to."""

from .base import Backend


class Cpu(Backend):
    name = "cpu"
    device_type = "CPU"
    on_device = False


BACKEND = Cpu()
