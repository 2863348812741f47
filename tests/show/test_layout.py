from itertools import combinations, pairwise

from hypothesis import given
from hypothesis import strategies as st

from minigrad.show.layout import arrange, curve


@st.composite
def graphs(draw):
    sizes = draw(st.lists(st.tuples(st.integers(20, 200), st.integers(20, 200)), max_size=14))
    arrows = [
        (source, target)
        for target in range(1, len(sizes))
        for source in draw(st.lists(st.integers(0, target - 1), max_size=3))
    ]
    return sizes, arrows


def overlap(a, b):
    return all(min(a[i + 2], b[i + 2]) - max(a[i], b[i]) > 1e-6 for i in (0, 1))


@given(graphs())
def test_nothing_overlaps_and_arrows_run_left_to_right(graph):
    sizes, arrows = graph
    layout = arrange(sizes, arrows)
    boxes = [(x, y, x + w, y + h) for (x, y), (w, h) in zip(layout.corners, sizes, strict=True)]
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    for (source, target), route in zip(arrows, layout.routes, strict=True):
        assert abs(route[0][0] - boxes[source][2]) < 1e-6
        assert abs(route[-1][0] - boxes[target][0]) < 1e-6
        assert boxes[target][1] < route[-1][1] < boxes[target][3]
        for (x0, y0), (x1, y1) in pairwise(route):
            assert x0 <= x1 + 1e-6
            hull = (x0, min(y0, y1) - 1, x1, max(y0, y1) + 1)
            assert not any(overlap(hull, box) for box in boxes)


def test_a_crossing_that_argument_order_would_make_is_undone():
    # Two ops share box 0, which the first names first and the second names last.
    arrows = [(0, 3), (1, 3), (2, 4), (0, 4)]
    routes = arrange([(40, 40)] * 5, arrows).routes
    for a, b in combinations(routes, 2):
        assert (a[0][1] - b[0][1]) * (a[-1][1] - b[-1][1]) >= 0


@given(graphs(), st.lists(st.tuples(st.integers(0, 13), st.integers(0, 13)), max_size=3))
def test_bands_and_loops_keep_clear_of_the_boxes(graph, pairs):
    sizes, arrows = graph
    arrows += [(max(pair), min(pair)) for pair in pairs if max(pair) < len(sizes)]
    layout = arrange(sizes, arrows, widest=600)
    boxes = [(x, y, x + w, y + h) for (x, y), (w, h) in zip(layout.corners, sizes, strict=True)]
    assert layout.width <= 600
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    for (_, target), route in zip(arrows, layout.routes, strict=True):
        assert abs(route[-1][0] - boxes[target][0]) < 1e-6
        for (x0, y0), (x1, y1) in pairwise(curve(route)[::3]):
            assert 0 <= x1 <= layout.width
            hull = (min(x0, x1), min(y0, y1) - 1, max(x0, x1), max(y0, y1) + 1)
            assert not any(overlap(hull, box) for box in boxes)
