// Built with the options of the CUDA library, to learn whether that one can launch before it is loaded: loading it
// registers its kernels for good.
#include <cuda_runtime.h>

namespace {

__global__ void nothing() {}

cudaError_t launch_on(int device) {
  cudaError_t error = cudaSetDevice(device);
  if (error != cudaSuccess) return error;
  cudaStream_t stream;
  error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  if (error != cudaSuccess) return error;
  nothing<<<1, 1, 0, stream>>>();
  error = cudaGetLastError();
  if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
  cudaStreamDestroy(stream);
  return error;
}

}  // namespace

// Returns why a kernel does not launch on `device`, or an empty string. It changes the calling thread's device.
extern "C" __attribute__((visibility("default"))) const char* torchsal_launch_fault(int device) {
  const cudaError_t error = launch_on(device);
  return error == cudaSuccess ? "" : cudaGetErrorString(error);
}
