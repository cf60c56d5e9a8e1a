import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proton_py import ProtonError
from proton_py.tensors import Layout
from proton_py.tensors.layout import touched

# shape, stride, size, cosize, distinct, i, idx2crd(i), layout(i), get_hier_coord(i). CuTe DSL 4.9 gives the same.
WORKED = [
    ((4, 6), (6, 1), 24, 24, 24, 17, (1, 4), 10, (2, 5)),
    ((2, (3, 4)), (12, (1, 3)), 24, 24, 24, 17, (1, (2, 2)), 20, (1, (2, 1))),
    (((2, 2), (2, 3)), ((1, 12), (2, 4)), 24, 24, 24, 17, ((1, 0), (0, 2)), 9, ((1, 1), (0, 1))),
    ((5, 6), (0, 1), 30, 6, 6, 17, (2, 3), 3, (0, 5)),
    ((4, 3), (8, 2), 12, 29, 12, 11, (3, 2), 28, (1, 2)),
    ((3, 3), (1, 1), 9, 5, 5, 8, (2, 2), 4, (2, 2)),
    ((4, 6), (-6, 1), 24, 24, 24, 17, (1, 4), -2, None),
]


@pytest.mark.parametrize("row", WORKED, ids=lambda row: str(Layout(*row[:2])))
def test_worked_rows(row):
    shape, stride, size, cosize, distinct, index, coordinate, offset, hier_coord = row
    layout = Layout(shape, stride)
    assert (layout.size, layout.cosize, touched(layout)) == (size, cosize, distinct)
    assert layout.idx2crd(index) == coordinate
    assert layout(index) == layout(coordinate) == layout(*coordinate) == offset
    if hier_coord:
        assert layout.get_hier_coord(index) == hier_coord
    else:
        with pytest.raises(ProtonError, match="negative stride; use idx2crd"):
            layout.get_hier_coord(index)


def test_the_default_stride_has_the_first_leaf_fastest():
    assert Layout((2, (3, 4))) == Layout([2, [3, 4]], (1, (2, 6)))
    assert str(Layout((2, (3, 4)))) == "(2,(3,4)):(1,(2,6))"
    assert (Layout(5).stride, Layout(5).idx2crd(3)) == (1, 3)


def test_an_index_may_stand_for_a_nested_mode():
    assert Layout((2, (3, 4)), (12, (1, 3)))(1, 8) == 20


def test_a_scalar_has_one_element_and_an_empty_layout_none():
    assert (Layout(()).size, Layout(()).cosize) == (1, 1)
    assert (Layout((3, 0), (5, 1)).size, Layout((3, 0), (5, 1)).cosize) == (0, 0)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-9, 9)), min_size=1, max_size=4))
def test_sizes_agree_with_the_offsets_themselves(modes):
    layout = Layout(*zip(*modes, strict=True))
    offsets = {layout(index) for index in range(layout.size)}
    assert layout.cosize == max(offsets) - min(offsets) + 1
    assert len(offsets) <= touched(layout) <= layout.cosize


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_get_hier_coord_inverts_a_compact_layout(order):
    extents, steps, step = (2, 3, 4), [0, 0, 0], 1
    for mode in order:
        steps[mode], step = step, step * extents[mode]
    layout = Layout((2, (3, 4)), (steps[0], tuple(steps[1:])))
    assert [layout(layout.get_hier_coord(offset)) for offset in range(48)] == [*range(24)] * 2


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Layout((2, (3, 4)), (1, 2, 6)), "not nested like its shape"),
        (lambda: Layout((2, 3), 1), "not nested like its shape"),
        (lambda: Layout((2, -3)), "negative extent"),
        (lambda: Layout((2, 1.5)), "1.5, which is no integer"),
        (lambda: Layout((2, 0)).idx2crd(0), "has no elements"),
        (lambda: Layout((2, 3))(1, 1, 1), "one entry for each mode"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(ProtonError, match=message):
        misuse()
