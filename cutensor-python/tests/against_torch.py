"""Compares with torch on its own tensors. The GPU bundle runs this, on a host without pytest."""

import unittest

import torch
from torch.testing import assert_close

import cutensor_rs as ct

TOLERANCES = {
    torch.float16: 2e-3,
    torch.bfloat16: 2e-2,
    torch.float32: 1e-4,
    torch.float64: 1e-12,
    torch.complex64: 1e-4,
    torch.complex128: 1e-12,
}


class OnCpu(unittest.TestCase):
    device = "cpu"

    def setUp(self):
        torch.manual_seed(0)

    def random(self, *shape, dtype=torch.float64):
        return torch.randn(shape, dtype=dtype, device=self.device)

    def test_each_type(self):
        for dtype, tolerance in TOLERANCES.items():
            a, b = self.random(33, 20, 41, dtype=dtype), self.random(41, 67, 33, dtype=dtype)
            wide = torch.promote_types(dtype, torch.float64)
            expected = torch.einsum("ijk,kli->lj", a.to(wide), b[:, 1::2].to(wide)).to(dtype)
            result = ct.einsum("ijk,kli->lj", a, b[:, 1::2])
            assert_close(result, expected, rtol=tolerance, atol=10 * tolerance)

    def test_tensordot_transpose_and_promotion(self):
        a, b = self.random(5, 6, 7), self.random(7, 5, dtype=torch.float32)
        axes = [0, 2], [1, 0]
        assert_close(ct.tensordot(a, b, axes), torch.tensordot(a, b.double(), axes))
        assert_close(ct.transpose(a, (2, 0, 1)), a.permute(2, 0, 1))
        assert_close(ct.einsum("ijk->", a), a.sum())

    def test_out_overlaps_an_operand(self):
        x = self.random(64, 64)
        expected = 2 * x @ x.T - x
        assert ct.contract("ij,kj", x, x, alpha=2, beta=-1, out=x) is x
        assert_close(x, expected)

    def test_lazy_conjugates_and_signs(self):
        z = self.random(9, dtype=torch.complex128)
        assert_close(ct.einsum("i,i", z.conj(), z), torch.vdot(z, z))
        assert_close(ct.einsum("i->", z.conj().imag), -z.imag.sum())
        self.assertRaises(ValueError, ct.einsum, "i->i", z, out=z.conj())

    def test_a_gradient_is_never_dropped_silently(self):
        self.assertRaises(BufferError, ct.einsum, "i->", self.random(3).requires_grad_())

    def test_a_sliced_plan(self):
        x = self.random(200, 200)
        plan = ct.Plan("ij,jk,ki", x, x, x, memory_limit=200_000)
        assert plan.slices > 1
        assert_close(plan(x, x, x), torch.trace(x @ x @ x))

    def test_decompositions(self):
        x = self.random(40, 30)
        assert_close(ct.svd(x).S, torch.linalg.svdvals(x))
        assert_close(torch.matmul(*ct.qr(x)), x)
        assert_close(ct.eigh(x.T @ x).eigenvalues, torch.linalg.eigvalsh(x.T @ x))


@unittest.skipUnless(torch.cuda.is_available(), "torch has no GPU")
class OnGpu(OnCpu):
    device = "cuda"

    def test_a_busy_side_stream(self):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.eye(4096, device=self.device)
            for turn in range(1, 20):
                late = x @ x @ x * turn
                traced = (ct.einsum("ij,jk", late, x) @ x).trace()
                late.zero_()
                assert traced.item() == 4096 * turn


if __name__ == "__main__":
    unittest.main()
