// The simulated GPU, reached through the CUDA driver that the process has loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include <gpu_sim.h>

namespace model::gpu {

enum class Access { BoundsOnly = 0, Read = GPU_SIM_READ, Write = GPU_SIM_WRITE };

// The current context, or null if there is none or no driver.
const void* context();

// That of the current context's device, as 10 * major + minor.
int compute_capability();

bool is_capturing(void* stream);

// Runs `work` in the order of `stream`.
void enqueue(void* stream, std::function<void()> work);

// The host memory behind a range of device memory. Only for use in enqueued work, which ends
// there if the simulator refuses the access.
void* map(uint64_t address, size_t bytes, Access access);

void fault(const std::string& message);

}  // namespace model::gpu
