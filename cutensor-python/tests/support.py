"""Random arrays in odd layouts, and comparing with NumPy."""

import subprocess
import sys
import textwrap

import numpy as np

FLOATS = ["float16", "float32", "float64", "complex64", "complex128"]
INTEGERS = ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]


def random(rng, shape, dtype="float64"):
    """Small whole numbers, so that every type but float16 gets every sum exactly."""
    kind = np.dtype(dtype).kind
    values = rng.integers(0 if kind in "bu" else -2, 2 if kind == "b" else 3, shape)
    if kind == "c":
        values = values + 1j * rng.integers(-2, 3, shape)
    return np.asarray(values).astype(dtype)


def filled(target, values):
    target[...] = values
    return target


def misaligned(x):
    return filled(np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), offset=1), x)


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


def reversed_and_stepped(x):
    whole = np.zeros([2 * extent for extent in x.shape], x.dtype)
    return filled(whole[(*[slice(None, None, -2)] * x.ndim, ...)], x)


def field_of_a_record(x):
    """Aligned, but for a complex type not a whole number of elements apart."""
    return filled(np.zeros(x.shape, [("value", x.dtype), ("other", x.real.dtype)])["value"], x)


def column_major(x):
    return np.array(x, order="F")


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


WRITABLE_LAYOUTS = [
    np.array,
    column_major,
    reversed_and_stepped,
    misaligned,
    swapped,
    field_of_a_record,
]
LAYOUTS = [*WRITABLE_LAYOUTS, read_only]


def assert_same(actual, expected):
    """The same class, type, shape and values."""
    assert type(actual) is type(expected)
    assert (actual.dtype.name, actual.shape) == (expected.dtype.name, expected.shape)
    if expected.dtype.name == "float16":
        np.testing.assert_allclose(actual, expected, rtol=2e-3)
    else:
        np.testing.assert_array_equal(actual, expected)


def run_script(text):
    """Runs it in a new interpreter. The limit only turns a hang into a failure."""
    command = [sys.executable, "-c", textwrap.dedent(text)]
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
