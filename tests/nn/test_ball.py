import math
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hypclf._nn.ball import distance, expmap0, midpoint, pairwise_distance

with warnings.catch_warnings(action="ignore"):
    import geoopt

BALL = geoopt.PoincareBall(c=torch.tensor(1.0, dtype=torch.float64))
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


@st.composite
def tangents(draw):
    """Six vectors with norms up to 4, so points up to 8 from the origin."""
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))
    shape = 6, draw(st.integers(1, 20))
    v = torch.randn(shape, generator=generator, dtype=torch.float64)
    norms = draw(st.lists(st.floats(0, 4), min_size=6, max_size=6))
    return v / v.norm(dim=1, keepdim=True) * v.new_tensor(norms)[:, None]


points = tangents().map(expmap0)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([0, 0], [0.5, 0], math.log(3)),  # log((1 + r) / (1 - r))
        ([-0.5, 0], [0.8, 0], math.log(3) + math.log(9)),  # through the origin
        ([0.5, 0], [0, 0.5], math.acosh(25 / 9)),  # Pythagoras: cosh c = (5 / 3)²
    ],
)
def test_distance_matches_worked_values(x, y, expected):
    x, y = torch.tensor([x, y], dtype=torch.float64)
    assert distance(x, y).item() == pytest.approx(expected, rel=1e-12)


@given(points)
def test_distance_is_a_metric(x):
    d = distance(x[:, None], x)
    assert (d.diagonal() == 0).all()
    assert_close(d, d.T)
    assert (d[:, None, :] <= d[:, :, None] + d[None, :, :] + 1e-9).all()


@given(points)
def test_mobius_translation_keeps_distances(x):
    moved = BALL.mobius_add(x[0] / 2, x)
    assert_close(distance(moved[:, None], moved), distance(x[:, None], x))


@given(tangents())
def test_expmap_travels_twice_the_norm(v):
    x = expmap0(v)
    assert_close(distance(x, torch.zeros_like(x)), 2 * v.norm(dim=1))


@given(tangents())
def test_agrees_with_geoopt(v):
    x = expmap0(v)
    assert_close(x, BALL.expmap0(v))
    assert_close(distance(x[:3], x[3:]), BALL.dist(x[:3], x[3:]))


@given(points)
def test_pairwise_distance_agrees_with_broadcasting(x):
    expected = distance(x[:4, None], x)
    assert_close(pairwise_distance(x[:4], x), expected, atol=1e-4, rtol=1e-7)


@pytest.mark.parametrize("function", [distance, pairwise_distance])
def test_gradients_match_finite_differences(function):
    v = torch.linspace(-1, 1.5, 24, dtype=torch.float64).reshape(2, 4, 3)
    v.requires_grad_()
    assert torch.autograd.gradcheck(lambda v: function(*expmap0(v)), v)


@DTYPES
@pytest.mark.parametrize("function", [distance, pairwise_distance])
@pytest.mark.parametrize("scale", [0, 1e-30, 0.1, 1e4])
def test_coincident_points_have_finite_gradients(function, scale, dtype):
    v = torch.full((2, 100), scale, dtype=dtype, requires_grad=True)
    x = expmap0(v)
    total = function(x, x).sum()
    total.backward()
    assert (x.norm(dim=1) < 1).all()
    assert total.isfinite()
    assert v.grad.isfinite().all()


@DTYPES
def test_expmap_is_the_identity_near_the_origin(dtype):
    jacobian = torch.autograd.functional.jacobian(expmap0, torch.zeros(3, dtype=dtype))
    assert_close(jacobian, torch.eye(3, dtype=dtype))


def test_never_reads_a_value():
    x = expmap0(torch.empty(4, 3, device="meta"))  # a meta tensor has none to read
    assert distance(x, x / 2).shape == (4,)
    assert pairwise_distance(x, x[:2]).shape == (4, 2)


@given(st.lists(st.floats(-2, 2), min_size=6, max_size=6))
def test_the_midpoint_of_two_points_is_halfway_between_them(values):
    ends = expmap0(torch.tensor(values, dtype=torch.float64).view(2, 3))
    weights = torch.tensor([[0.5, 0.5], [1, 0], [0, 0]], dtype=torch.float64)
    middle, first, neither = midpoint(weights, ends)
    half = distance(*ends).item() / 2
    assert distance(middle, ends).tolist() == pytest.approx([half, half], abs=1e-6)
    torch.testing.assert_close(first, ends[0])
    assert neither.tolist() == [0, 0, 0]
