"""`python -m proton_py` is the `proton-py` command."""

import runpy

if __name__ == "__main__":
    runpy.run_module("proton_py.cli", run_name="__main__")
