// What cuSOLVER's header needs of cuBLAS's, whose package is too large to fetch.
#pragma once

#include <driver_types.h>

enum cublasFillMode_t { CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER };

// No call of ours takes these.
typedef int cublasDiagType_t, cublasOperation_t, cublasSideMode_t;
