// bcryptprimitives.dll, which Rust's standard library imports and Wine 8 lacks.

#include <windows.h>

// Better known as RtlGenRandom.
BOOLEAN NTAPI SystemFunction036(PVOID data, ULONG bytes);

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T bytes) {
    return SystemFunction036(data, bytes);
}
