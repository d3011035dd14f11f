"""Writes the arrays beside this file with NumPy, together with NumPy's results for them."""

import json
from pathlib import Path

import numpy as np
from numpy.lib.format import write_array

HERE = Path(__file__).parent
FLOATING = ["f2", "f4", "f8", "c8", "c16"]
OTHER = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def save(name, array, version=None):
    with (HERE / f"{name}.npy").open("wb") as file:
        write_array(file, array, version=version)


def matrix(code):
    """2 by 3, and exact in every type, so that products are too."""
    values = np.array([[1, -2, 3], [0, 5, -6]])
    if code[0] == "c":
        return (values + 1j * values[::-1]).astype(code)
    return (abs(values) if code[0] == "u" else values).astype(code)


for code in FLOATING + OTHER:
    save(code, matrix(code))
for code in FLOATING + ["i4"]:
    save(f"{code}-big-endian", matrix(code).astype(">" + code))
for major in (1, 2, 3):
    save(f"version-{major}", matrix("f8"), (major, 0))

cube = np.arange(24.0).reshape(2, 3, 4)
save("cube", cube)
save("cube-fortran", np.asfortranarray(cube))
save("scalar", np.array(2.5))
save("empty", np.zeros((0, 3)))
save("text", np.array(["a"]))
save("records", np.zeros(2, dtype=[("x", "f8")]))
save("long-double", np.zeros(2, dtype=np.longdouble))
save("objects", np.array([None]))
np.savez(HERE / "archive.npz", cube=cube)
np.savez_compressed(HERE / "compressed.npz", right=np.asfortranarray(cube), left=matrix("i2"))

with (HERE / "products.jsonl").open("w") as products:
    for left in FLOATING:
        for right in FLOATING + OTHER:
            result = np.einsum("ij,kj->ik", matrix(left), matrix(right))
            parts = result.astype("c16").ravel().view("f8").tolist()
            case = {"left": left, "right": right, "type": result.dtype.str, "parts": parts}
            print(json.dumps(case), file=products)
