// The CUDA library.
#include <cuda_runtime.h>
#include <torch/csrc/stable/accelerator.h>

#include "common/tensors.h"

namespace torchsal {
namespace {

struct Device {
  static constexpr int kTeam = 1024, kGroups = 4;
  static constexpr int64_t kMaxBlocks = 65535;
  static constexpr int64_t kSharedBytes = 47 * 1024;  // Any GPU gives a block 48 KB, and `BlockTeam` takes some.
  torch::stable::accelerator::DeviceGuard guard;
  void* stream = nullptr;

  explicit Device(const Tensor& tensor) : guard(index_of(tensor)) {
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(tensor.get_device_index(), &stream));
  }

  static int index_of(const Tensor& tensor) {
    TS_REQUIRE(tensor.is_cuda(), "all arguments must be on the same device");
    return tensor.get_device_index();
  }

  TS_FN static char* shared_memory() {
    extern __shared__ __align__(16) char memory[];
    return memory;
  }

  template <bool Cooperative, class... Args>
  void start(void (*kernel)(Args...), dim3 grid, int block, size_t shared_bytes, Args... args) const {
    kernel<<<grid, block, shared_bytes, static_cast<cudaStream_t>(stream)>>>(args...);
    const cudaError_t error = cudaGetLastError();
    TS_REQUIRE(error == cudaSuccess, "a torchsal kernel failed to launch: ", cudaGetErrorString(error),
               ". If it was built for another GPU or driver, reinstall torchsal on this machine");
  }
};

}  // namespace
}  // namespace torchsal

#include "common/launch_cuda.h"
#include "operators.h"

STABLE_TORCH_LIBRARY_IMPL(torchsal, CUDA, m) { TS_OPERATORS(TS_IMPLEMENT) }
