// Matrices in the simulated GPU's memory.
#pragma once

#include <cstring>
#include <dlfcn.h>

#include <cuda.h>
#include <library_types.h>

#include "../model/gpu.h"
#include "../model/status.h"
#include "factorisations.h"

namespace model::cusolver {

inline void* map(const void* pointer, size_t bytes, gpu::Access access) {
    return gpu::map(reinterpret_cast<uintptr_t>(pointer), bytes, access);
}

inline void wait_for(CUstream stream) {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    reinterpret_cast<decltype(&cuStreamSynchronize)>(dlsym(driver, "cuStreamSynchronize"))(stream);
}

// Column-major. It can be read and written only by enqueued work.
struct Stored {
    cudaDataType type;
    void* pointer;
    int64_t rows, columns;

    Stored(cudaDataType type, void* pointer, int64_t rows, int64_t columns, int64_t leading)
        : type(type), pointer(pointer), rows(rows), columns(columns) {
        require(type == CUDA_R_32F || type == CUDA_R_64F || is_complex(), "no such type");
        require(rows > 0 && columns > 0, "a matrix is empty");
        require(leading == rows, "only packed matrices are modelled");
    }

    Matrix read() const {
        Matrix matrix(rows, columns);
        const void* memory = map(pointer, bytes(), gpu::Access::Read);
        const auto part = [&](size_t index) -> Real {
            return is_single() ? static_cast<const float*>(memory)[index]
                               : static_cast<const double*>(memory)[index];
        };
        for (size_t i = 0; i < matrix.entries.size(); ++i) {
            matrix.entries[i] = is_complex() ? Number(part(2 * i), part(2 * i + 1)) : part(i);
        }
        return matrix;
    }

    void write(const Matrix& matrix) const {
        void* memory = map(pointer, bytes(), gpu::Access::Write);
        size_t index = 0;
        const auto push = [&](Real part) {
            if (is_single()) static_cast<float*>(memory)[index++] = part;
            else static_cast<double*>(memory)[index++] = part;
        };
        for (const Number entry : matrix.entries) {
            push(entry.real());
            if (is_complex()) push(entry.imag());
        }
    }

    // Fills it with NaN.
    void ruin() const { std::memset(map(pointer, bytes(), gpu::Access::Write), 0xff, bytes()); }

private:
    bool is_complex() const { return type == CUDA_C_32F || type == CUDA_C_64F; }
    bool is_single() const { return type == CUDA_R_32F || type == CUDA_C_32F; }
    size_t bytes() const { return rows * columns * (is_single() ? 4 : 8) * (is_complex() ? 2 : 1); }
};

}  // namespace model::cusolver
