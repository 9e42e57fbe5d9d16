import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from handspring.motion import rotations

seeds = st.integers(0, 2**32 - 1)


def draw(seed):
    rng = np.random.default_rng(seed)
    a, b = rotations.normalize(rng.normal(size=(2, 8, 4)))
    return a, b, rng.normal(size=(8, 3))


def scipy(q):
    return Rotation.from_quat(q, scalar_first=True)


@given(seeds)
def test_products_matrices_and_logarithms_agree_with_scipy(seed):
    a, b, v = draw(seed)
    product = rotations.to_matrix(rotations.multiply(a, b))
    assert_allclose(product, (scipy(a) * scipy(b)).as_matrix(), atol=1e-12)
    assert_allclose(rotations.rotate(a, v), scipy(a).apply(v), atol=1e-12)
    assert_allclose(rotations.difference(a, b), (scipy(a).inv() * scipy(b)).as_rotvec(), atol=1e-9)
    assert_allclose(
        scipy(rotations.from_rotvec(v)).as_matrix(), Rotation.from_rotvec(v).as_matrix(), atol=1e-12
    )
    assert_allclose(rotations.to_6d(a)[:, 3:], scipy(a).apply([0, 1, 0]), atol=1e-12)


@given(seeds)
def test_changing_the_up_axis_commutes_with_rotating(seed):
    a, _, v = draw(seed)
    converted = rotations.rotate(rotations.from_y_up(a), rotations.from_y_up(v))
    assert_allclose(rotations.to_y_up(converted), rotations.rotate(a, v), atol=1e-12)
    assert_allclose(rotations.from_y_up(np.array([0, 1, 0])), [0, 0, 1])


@given(seeds)
def test_turning_by_minus_the_heading_faces_forward(seed):
    a, _, _ = draw(seed)
    forward = rotations.turn(rotations.to_6d(a)[:, :3], -rotations.heading(a))
    assert_allclose(forward[:, 1], 0, atol=1e-12)
    assert (forward[:, 0] >= 0).all()


def test_no_rotation_has_no_logarithm_whatever_its_sign():
    assert_allclose(rotations.to_rotvec(np.array([[1.0, 0, 0, 0], [-1, 0, 0, 0]])), 0)
    assert_allclose(rotations.from_rotvec(np.zeros(3)), rotations.IDENTITY)
