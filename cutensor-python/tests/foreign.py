"""Two small array libraries that speak DLPack: one on the CPU, and one on CUDA's driver."""

import ctypes
import functools
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np

CPU, CUDA, BFLOAT = 1, 2, 4


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", c_uint64),
    ]


def inside(capsule):
    signature = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return DLTensor.from_address(pointer)


def numpy_like(tensor):
    """An empty array of its shape and type. The bits of bfloat16 are kept as uint16."""
    kind = {0: "int", 1: "uint", 2: "float", BFLOAT: "uint", 5: "complex"}[tensor.code]
    return np.empty(tensor.shape[: tensor.ndim], f"{kind}{tensor.bits}")


class HostArray:
    """Of the protocol's first version, whose `__dlpack__` takes a stream alone."""

    def __init__(self, values, bfloat16=False):
        self.bfloat16 = bfloat16
        self.data = np.uint16(np.float32(values).view("uint32") >> 16) if bfloat16 else values

    def numpy(self):
        return (np.uint32(self.data) << 16).view("float32") if self.bfloat16 else self.data

    def __dlpack_device__(self):
        return CPU, 0

    def __dlpack__(self, stream=None):
        assert stream is None
        capsule = self.data.__dlpack__()
        if self.bfloat16:
            inside(capsule).code = BFLOAT
        return capsule

    @classmethod
    def from_dlpack(cls, array):
        capsule = array.__dlpack__()
        tensor = inside(capsule)
        result = cls(numpy_like(tensor))
        result.bfloat16 = tensor.code == BFLOAT
        ctypes.memmove(result.data.ctypes.data, tensor.data, result.data.nbytes)
        return result


@functools.cache
def driver():
    library = ctypes.CDLL("libcuda.so.1")
    assert library.cuInit(0) == 0
    return library


def cuda(name, *arguments):
    status = getattr(driver(), name)(*arguments)
    assert status == 0, f"{name} failed with {status}"


def made(name, *arguments):
    handle = c_void_p()
    cuda(name, byref(handle), *arguments)
    return handle


class CudaArray:
    """Works on a stream of its own, and never waits unless it is read.

    The simulator runs work only when something waits for it, so a missing wait always shows.
    """

    def __init__(self, gpu):
        self.gpu, self.context = gpu, made("cuDevicePrimaryCtxRetain", gpu)
        cuda("cuCtxSetCurrent", self.context)
        self.stream = made("cuStreamCreate", 1)

    @classmethod
    def upload(cls, values, gpu=0):
        self, size = cls(gpu), c_size_t(max(values.nbytes, 1))
        self.whole = self.window = np.array(values, order="C")
        staged, self.address = made("cuMemAlloc_v2", size), made("cuMemAlloc_v2", size)
        cuda("cuMemcpyHtoD_v2", staged, c_void_p(self.whole.ctypes.data), size)
        cuda("cuMemcpyDtoDAsync_v2", self.address, staged, size, self.stream)
        return self

    @classmethod
    def from_dlpack(cls, array):
        """Queues a copy, and lets go of the memory at once, as torch may."""
        self = cls(array.__dlpack_device__()[1])
        capsule = array.__dlpack__(stream=self.stream.value)
        tensor = inside(capsule)
        self.whole = self.window = numpy_like(tensor)
        self.address = made("cuMemAlloc_v2", c_size_t(max(self.whole.nbytes, 1)))
        size = c_size_t(self.whole.nbytes)
        cuda("cuMemcpyDtoDAsync_v2", self.address, c_void_p(tensor.data), size, self.stream)
        return self

    def __getitem__(self, index):
        view = object.__new__(CudaArray)
        vars(view).update(vars(self), window=self.window[index])
        return view

    def clear(self):
        """Waits for its own stream alone."""
        cuda("cuMemsetD8Async", self.address, 0, c_size_t(self.whole.nbytes), self.stream)
        cuda("cuStreamSynchronize", self.stream)

    def numpy(self):
        cuda("cuCtxSetCurrent", self.context)
        host, size = c_void_p(self.whole.ctypes.data), c_size_t(self.whole.nbytes)
        cuda("cuMemcpyDtoHAsync_v2", host, self.address, size, self.stream)
        cuda("cuStreamSynchronize", self.stream)
        return self.window.copy()

    def __dlpack_device__(self):
        return CUDA, self.gpu

    def __dlpack__(self, *, stream, max_version=None):
        cuda("cuCtxSetCurrent", self.context)
        event = made("cuEventCreate", 2)
        cuda("cuEventRecord", event, self.stream)
        cuda("cuStreamWaitEvent", c_void_p(stream), event, 0)
        capsule = self.window.__dlpack__()
        tensor = inside(capsule)
        tensor.byte_offset = self.window.ctypes.data - self.whole.ctypes.data
        tensor.data, tensor.device[:] = self.address.value, (CUDA, self.gpu)
        return capsule
