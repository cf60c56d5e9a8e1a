"""The base for objects that `start` takes as hooks."""

from __future__ import annotations

from typing import Any


class Hook:
    """Is told of Triton's kernels while a session that has it records. A subclass of Triton's own `Hook` works too."""

    priority: int = 0
    """A hook with a higher one is entered earlier and left later."""

    def init_handle(self, module: Any, function: Any, name: str, metadata_group: dict[str, str], hash: str) -> None:
        """A kernel has been loaded."""

    def destroy_handle(self, module: Any, function: Any, name: str, metadata_group: dict[str, str], hash: str) -> None:
        """A kernel is being unloaded."""

    def enter(self, metadata: Any) -> None:
        """A kernel is about to be launched. `metadata.get()` gives its launch metadata."""

    def exit(self, metadata: Any) -> None:
        """It has been launched."""

    def activate(self) -> None:
        """The first session with this hook has begun or resumed recording."""

    def deactivate(self) -> None:
        """The last one has paused or ended."""
