"""Has every Python process of a sanitized run take the collector from the folder in SANITIZED_BUILD.

The path alone would not do: an editable install has an import hook, which is in place by now and would win.
"""

import os
import sys
from importlib.machinery import PathFinder

_BUILD = os.environ["SANITIZED_BUILD"]


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "proton_backends._native":
            return None
        if not (spec := PathFinder.find_spec(name, [_BUILD])):
            raise ImportError(f"{_BUILD} holds no collector for this Python")
        return spec


sys.meta_path.insert(0, _Finder)
