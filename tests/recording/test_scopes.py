"""Scopes as blocks and decorators, on the cpu backend."""

import _thread
import asyncio
import gc
import inspect
import pickle
import threading
import time
import weakref

import pytest

import proton_py as proton
from recorded import calls, in_threads, own, said, times


def recording(**options):
    return proton.profile(name="p", backend="cpu", **options)


def mark(name):
    with proton.scope(name):
        pass


def test_own_time_is_elapsed_time_less_that_of_the_children():
    with recording() as run, proton.scope("outer"):
        for pause in (0.001, 0.01):
            with proton.cpu_timed_scope("inner"):
                time.sleep(pause)
    outer, inner = run.result.find("outer").values, run.result.find("outer", "inner").values
    assert outer["time (ns)"] == outer["cpu_time (ns)"] - inner["cpu_time (ns)"]
    assert run.result.total() == outer["cpu_time (ns)"]
    assert 10**7 <= inner["max_cpu_time (ns)"] <= inner["cpu_time (ns)"] - 10**6
    assert (inner["calls"], inner["device_type"]) == (2, "CPU")


def test_concurrent_children_add_up():
    async def child():
        with proton.scope("child"):
            await asyncio.sleep(0.02)

    async def parent():
        with proton.scope("parent"):
            await asyncio.gather(child(), child(), child())

    with recording() as run:
        asyncio.run(parent())
    assert times()["parent"] == run.result.find("parent").values["cpu_time (ns)"]
    assert times()["parent/child"] >= 3 * 0.019e9


@proton.scope("f", {"work": 1})
def recursive(depth):
    """Its docstring."""
    return recursive(depth - 1) if depth else "bottom"


def test_a_decorated_function_may_recurse_and_keeps_its_identity():
    with recording():
        assert recursive(2) == "bottom"
    assert calls() == own("work") == {"f": 1, "f/f": 1, "f/f/f": 1}
    assert (recursive.__doc__, str(inspect.signature(recursive))) == ("Its docstring.", "(depth)")


def test_methods_of_every_kind_can_be_decorated():
    class Model:
        @proton.scope("plain")
        def plain(self):
            return self

        @proton.scope("static")
        @staticmethod
        def static():
            return 1

        @proton.scope("class")
        @classmethod
        def of_class(cls):
            return cls

    with recording():
        assert ((model := Model()).plain(), model.static(), model.of_class()) == (model, 1, Model)
    assert calls() == {"plain": 1, "static": 1, "class": 1}


def test_a_generators_scope_covers_its_steps_and_not_its_consumer():
    @proton.scope("source", {"work": 1})
    def source():
        with proton.scope("file"):
            mark("read")
            received = yield 1
            try:
                yield received
            except KeyError:
                mark("handled")
                yield 3
        return "done"

    with recording():
        steps = source()
        assert next(steps) == 1
        mark("consume")
        assert (steps.send(2), steps.throw(KeyError())) == (2, 3)
        with pytest.raises(StopIteration, match="done"):
            next(steps)
    assert inspect.isgeneratorfunction(source)
    assert calls() == dict.fromkeys(("source", "source/file", "source/file/read", "source/file/handled", "consume"), 1)
    assert own("work") == {"source": 1}


def test_a_suspended_generator_holds_nothing_and_cleans_up_in_its_scope():
    class Batch:
        pass

    @proton.scope("source")
    def source():
        try:
            yield Batch()
        finally:
            mark("close")

    with recording():
        steps = source()
        batch = weakref.ref(next(steps))
        assert batch() is None
        steps.close()
        mark("after")
    assert calls() == {"source": 1, "source/close": 1, "after": 1}


def test_coroutines_and_async_generators_are_covered():
    @proton.scope("source")
    async def source():
        for item in range(2):
            await asyncio.sleep(0)
            mark("read")
            yield item

    @proton.scope("request")
    async def request(name):
        async for _ in source():
            await asyncio.sleep(0)
            mark(name)

    async def serve():
        await asyncio.gather(request("a"), request("b"))

    with recording():
        asyncio.run(serve())
    assert inspect.iscoroutinefunction(request) and inspect.isasyncgenfunction(source)
    assert calls() == {"request": 2, "request/source": 2, "request/source/read": 4, "request/a": 2, "request/b": 2}


def test_a_cancelled_task_closes_its_scopes():
    async def waits():
        with proton.scope("waits"):
            await asyncio.sleep(100)

    async def main():
        task = asyncio.create_task(waits())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        mark("after")

    with recording():
        asyncio.run(main())
    assert calls() == {"waits": 1, "after": 1}


def test_an_exception_passes_through_and_the_stack_is_restored():
    @proton.scope("f")
    @proton.state("s")
    def fails():
        raise KeyError("the job's own")

    with recording():
        with pytest.raises(KeyError, match="the job's own"), proton.scope("a"):
            fails()
        assert proton.context.depth() == 0
        mark("after")
    assert calls() == {"a": 1, "a/f": 1, "after": 1}


def test_one_scope_object_serves_nested_blocks_and_several_threads():
    shared, barrier = proton.scope("shared"), threading.Barrier(3)

    def work():
        with shared, shared:
            barrier.wait()

    with recording():
        in_threads(work, work, work)
    assert calls() == {"shared": 3, "shared/shared": 3}


def test_only_a_thread_that_threading_did_not_start_nests_under_the_starting_thread():
    done = threading.Event()
    with recording(), proton.scope("backward"):
        in_threads(lambda: mark("worker"))
        _thread.start_new_thread(lambda: (mark("autograd"), done.set()), ())
        assert done.wait(60)
    assert calls() == {"backward": 1, "worker": 1, "backward/autograd": 1}


def test_enter_and_exit_return_an_id_and_take_metrics():
    assert (proton.enter_scope("off"), proton.exit_scope()) == (None, None)
    with recording():
        opened = proton.enter_scope("a", metrics={"bytes": 1})
        assert proton.context.depth() == 1
        with pytest.raises(ValueError, match=r"exit_scope\('b'\) does not match .*'a'"):
            proton.exit_scope("b")
        assert proton.exit_scope("a", metrics={"bytes": 2}) == opened is not None
    assert own("bytes") == {"a": 3}


def test_scopes_may_straddle_the_start_and_the_end():
    with proton.scope("before"):
        proton.start("p", backend="cpu")
        mark("inner")
    with proton.scope("open"):
        proton.finalize()
    with proton.profile(name="q", backend="cpu"):
        mark("later")
    assert calls() == {"before": 1, "before/inner": 1, "open": 1}
    assert calls("q.hatchet") == {"later": 1}


def test_misuse_gets_a_message_and_no_wrong_parent():
    with said() as text, recording():
        proton.exit_scope()
        with (twice := proton.scope("twice")):
            pass
        twice.__exit__(None, None, None)
        with proton.scope("outer"):
            proton.enter_scope("forgotten")
        mark("after")
    assert calls() == {"twice": 1, "outer": 1, "outer/forgotten": 1, "after": 1}
    assert [phrase in text.getvalue() for phrase in ("found no scope", "more often", "still open")] == [True] * 3


def test_an_abandoned_generator_with_a_block_does_not_adopt_later_work():
    def source():
        with proton.scope("source"):
            yield

    with recording():
        with proton.scope("outer"):
            next(steps := source())
        mark("after")
        del steps
        gc.collect()
    assert calls() == {"outer": 1, "outer/source": 1, "after": 1}


@pytest.mark.parametrize(
    "make", [lambda: proton.scope(3), lambda: proton.scope(mark), lambda: proton.enter_scope(None)]
)
def test_a_name_must_be_text(make):
    with pytest.raises(TypeError, match="must be a str"):
        make()


@pytest.mark.isolated
def test_past_the_limit_new_paths_fold_into_one_node():
    with said() as text, recording(max_nodes=50) as run:
        for step in range(500):
            with proton.scope(f"step {step}", {"work": 1}):
                pass
    assert len(run.result) <= 50
    assert run.result.total("work") == sum(calls().values()) == 500
    assert run.result.losses["overflowed_scopes"] == calls()["<overflow>"] > 450
    assert text.getvalue().count("the tree has reached 50 nodes") == 1 and "'step 47'" in text.getvalue()


@pytest.mark.isolated
def test_a_decorated_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(recursive)) is recursive
