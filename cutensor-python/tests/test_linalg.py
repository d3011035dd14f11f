import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose
from support import FLOATS, LAYOUTS, random

import cutensor_rs as ct


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert_allclose(actual, expected, atol=500 * np.finfo(expected.dtype).eps)


@pytest.mark.parametrize("dtype", [*FLOATS[1:], "int32"])
@pytest.mark.parametrize("shape", [(7, 4), (4, 7), (2, 3, 5, 5), (0, 3), (0, 2, 2)])
def test_against_numpy(rng, dtype, shape):
    for layout in LAYOUTS:
        a = layout(random(rng, shape, dtype))
        (u, s, vh), expected = ct.svd(a), np.linalg.svd(a.copy(), full_matrices=False)
        floats = a.astype(expected.U.dtype)
        assert_close(s, expected.S)
        assert_close(ct.svd(a, compute_uv=False), expected.S)
        assert_close(u * s[..., None, :] @ vh, floats)

        q, r = ct.qr(a)
        assert_close(q @ np.triu(r), floats)
        assert_close(q.mT.conj() @ q, u.mT.conj() @ u)

        h = layout(a @ a.mT.conj())
        values, vectors = ct.eigh(h)
        assert_close(values, np.linalg.eigvalsh(h.copy()))
        assert_close(vectors * values[..., None, :] @ vectors.mT.conj(), h.astype(q.dtype))


def test_a_tensor_is_split_and_truncated(rng):
    a = random(rng, (3, 4, 5, 2))
    values = np.linalg.svdvals(a.transpose(2, 0, 1, 3).reshape(15, 8))
    u, s, vh = result = ct.svd(a, rows=(2, 0), max_extent=3)
    assert (u.shape, vh.shape) == ((5, 3, 3), (3, 4, 2))
    assert_allclose(s, values[:3])
    error = a - np.einsum("cak,k,kbd->abcd", u, s, vh)
    assert_allclose(result.discarded_weight, (error**2).sum() / (a**2).sum())
    for rule in [
        {"discarded_weight": 1.001 * result.discarded_weight},
        {"absolute_cutoff": 0.999 * values[2]},
        {"relative_cutoff": 0.999 * values[2] / values[0]},
    ]:
        assert_allclose(ct.svd(a, rows=(2, 0), **rule).S, s)
    assert_allclose(np.einsum("dk,kabc->abcd", *ct.qr(a, rows=-1)), a, atol=1e-13)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (LinAlgError, "NaN", lambda: ct.svd([[np.nan]])),
        (LinAlgError, "two dimensions", lambda: ct.qr([1.0])),
        (LinAlgError, "the rows are", lambda: ct.eigh(np.ones((2, 3)))),
        (LinAlgError, "Hermitian", lambda: ct.eigh([[1, 2], [3, 4]])),
        (TypeError, "float16", lambda: ct.svd(np.eye(2, dtype="float16"))),
        (ValueError, "thin", lambda: ct.svd(np.eye(2), full_matrices=True)),
        (ValueError, "thin", lambda: ct.qr(np.eye(2), "complete")),
    ],
)
def test_errors(error, message, call):
    with pytest.raises(error, match=message):
        call()
