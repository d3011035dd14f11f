// What the stock kernels share. They take the macros that the project's own do.
#pragma once

#include <cutlass/complex.h>
#include <cutlass/layout/matrix.h>
#include <cutlass/numeric_types.h>

#include <type_traits>

using F16 = cutlass::half_t;
using Bf16 = cutlass::bfloat16_t;
using F32 = float;
using F64 = double;
using C32 = cutlass::complex<float>;
using C64 = cutlass::complex<double>;

// Both the sums and the output.
using Sum = std::conditional_t<sizeof(ELEMENT) == 2, F32, ELEMENT>;

enum class Major { K, MN };

using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

template <Major kMajor>
using LayoutA = std::conditional_t<kMajor == Major::K, RowMajor, ColumnMajor>;
template <Major kMajor>
using LayoutB = std::conditional_t<kMajor == Major::K, ColumnMajor, RowMajor>;

#define JOIN(first, second) first##second
#define EXPORT_SHARED_BYTES(kernel, bytes) extern "C" __constant__ unsigned JOIN(kernel, _shared_bytes) = bytes
