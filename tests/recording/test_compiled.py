"""Scopes under torch.compile."""

import pytest

from recorded import calls, python

JOB = """
import proton_py as proton
{first}
import torch, torch._dynamo.testing

@proton.scope("decorated", {{"flops": 2}})
def layer(x):
    return x.sin()

def model(x):
    with proton.scope("block", metrics={{"bytes": x.numel()}}), proton.state("s"), proton.cpu_timed_scope("t"):
        proton.enter_scope("manual"), proton.enter_state("s")
        x = layer(x)
        proton.exit_state(), proton.exit_scope()
    with proton.metadata_state():
        return x.cos()

counter, x = torch._dynamo.testing.CompileCounter(), torch.ones(3)
compiled = torch.compile(model, backend=counter, fullgraph=True)
compiled(x)
with proton.profile(name="p", backend="cpu"):
    for _ in range(2):
        with proton.scope("step"):
            assert torch.equal(compiled(x), x.sin().cos())
compiled(x)
assert (counter.frame_count, counter.op_count) == (1, 2), vars(counter)

# More functions than one code object may be recompiled for.
torch._dynamo.config.recompile_limit = 2
for power in range(4):
    function = proton.scope(f"power{{power}}")(eval(f"lambda x: x ** {{power}}"))
    assert torch.equal(torch.compile(function, backend="eager", fullgraph=True)(x), x)
"""


@pytest.mark.parametrize("first", ["proton.scope", "import torch._dynamo"])
def test_scopes_cause_no_graph_break_or_recompilation(first):
    done = python(JOB.format(first=first))
    assert done.returncode == 0, done.stderr
    assert calls() == {"step": 2}
