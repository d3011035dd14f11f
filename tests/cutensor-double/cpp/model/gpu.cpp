#include "gpu.h"

#include <dlfcn.h>

#include <cuda.h>

#include "status.h"

// The driver's function of this name, or null unless the driver is loaded.
#define DRIVER(name) reinterpret_cast<decltype(&name)>(driver_symbol(#name))

namespace model::gpu {
namespace {

struct RefusedAccess {};

void* driver_symbol(const char* name) {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return driver ? dlsym(driver, name) : nullptr;
}

void run(void* work) {
    try {
        (*static_cast<std::function<void()>*>(work))();
    } catch (const RefusedAccess&) {
        // The simulator has faulted the context, and said why.
    }
}

void run_and_delete(void* work) {
    run(work);
    delete static_cast<std::function<void()>*>(work);
}

}  // namespace

const void* context() {
    CUcontext current = nullptr;
    if (const auto get_current = DRIVER(cuCtxGetCurrent)) get_current(&current);
    return current;
}

int compute_capability() {
    CUdevice device = 0;
    DRIVER(cuCtxGetDevice)(&device);
    const auto attribute = [&](CUdevice_attribute which) {
        int value = 0;
        DRIVER(cuDeviceGetAttribute)(&value, which, device);
        return value;
    };
    return 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

bool is_capturing(void* stream) {
    static const auto ask = DRIVER(cuStreamIsCapturing);
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    ask(static_cast<CUstream>(stream), &capture);
    return capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

void enqueue(void* stream, std::function<void()> work) {
    static const auto launch = DRIVER(cuLaunchHostFunc);
    // A graph may run its work any number of times, so that work is kept for good.
    const CUhostFn callback = is_capturing(stream) ? run : run_and_delete;
    const CUresult result =
        launch(static_cast<CUstream>(stream), callback, new std::function(std::move(work)));
    decline_unless(result == CUDA_SUCCESS, "the driver refused the launch",
                   CUTENSOR_STATUS_CUDA_ERROR);
}

void* map(uint64_t address, size_t bytes, Access access) {
    static const auto map_range = DRIVER(gpu_sim_map);
    void* memory = map_range(address, bytes, static_cast<int>(access));
    if (!memory) throw RefusedAccess{};
    return memory;
}

void fault(const std::string& message) {
    if (context()) DRIVER(gpu_sim_fault)(message.c_str());
}

}  // namespace model::gpu
