// Just enough of CUDA to run a launcher on the CPU, one thread after another. It logs what the launcher does.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define __global__
#define __device__
#define __constant__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
using std::max;
using std::min;

struct alignas(16) float4 { float x, y, z, w; };
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation, cudaErrorInvalidConfiguration = 9 };
enum { cudaMemcpyDefault, cudaResourceTypeLinear, cudaReadModeElementType };
enum { cudaDevAttrTextureAlignment = 512, cudaDevAttrMaxTexture1DLinearWidth = 4096 };
using cudaStream_t = struct Stream*;
using cudaTextureObject_t = const void*;
struct cudaChannelFormatDesc {};
struct cudaTextureDesc { int readMode; };
struct cudaResourceDesc {
  int resType;
  struct { struct { void* devPtr; cudaChannelFormatDesc desc; size_t sizeInBytes; } linear; } res;
};

cudaError_t last_error;
int allocations_left = 1000;

inline cudaError_t logged(const char* event) { return printf("%s\n", event), cudaSuccess; }
inline cudaError_t cudaPeekAtLastError() { return last_error; }
inline cudaError_t cudaGetDevice(int*) { return cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, int which, int) { return *value = which, cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return logged("wait"); }
inline cudaError_t cudaDestroyTextureObject(cudaTextureObject_t) { return logged("destroy"); }
inline cudaError_t cudaFreeAsync(void* data, cudaStream_t) { return free(data), logged("free"); }
inline cudaError_t cudaCreateTextureObject(cudaTextureObject_t* made, cudaResourceDesc* of, cudaTextureDesc*, void*) {
  return *made = of->res.linear.devPtr, logged("texture");
}
template <class T> cudaChannelFormatDesc cudaCreateChannelDesc() { return {}; }
template <class T> T tex1Dfetch(cudaTextureObject_t texture, int at) { return ((const T*)texture)[at]; }
template <class T> cudaError_t cudaMallocAsync(T** data, size_t bytes, cudaStream_t) {
  if (allocations_left-- <= 0) return cudaErrorMemoryAllocation;
  return *data = (T*)aligned_alloc(512, (bytes / 512 + 1) * 512), logged("allocate");
}
template <class T>
cudaError_t cudaMemcpyToSymbolAsync(T& table, const void* data, size_t bytes, size_t, int, cudaStream_t) {
  return data ? (memcpy(&table, data, bytes), logged("copy")) : cudaErrorInvalidValue;
}

template <class... Parameters>
auto launch(const char* name, void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t = 0, cudaStream_t = 0) {
  return [=](Parameters... arguments) {
    size_t threads = size_t(block.x) * block.y * block.z, blocks = size_t(grid.x) * grid.y * grid.z;
    if (!threads || threads > 1024 || !blocks || grid.y > 65535) return void(last_error = cudaErrorInvalidConfiguration);
    logged(name), gridDim = grid, blockDim = block;
    for (size_t b = 0; b < blocks; b++)
      for (size_t t = 0; t < threads; t++) {
        blockIdx = dim3(b % grid.x, b / grid.x % grid.y, b / grid.x / grid.y);
        threadIdx = dim3(t % block.x, t / block.x % block.y, t / block.x / block.y);
        kernel(arguments...);
      }
  };
}

// Two buffers with the same contents: one for the original, and one for the launcher.
template <class T> struct Twins {
  static const int count = 1000;
  alignas(512) T plain[count];
  alignas(512) T launched[count];
  Twins() {
    for (size_t at = 0; at < sizeof plain; at++) ((unsigned char*)plain)[at] = 48 + rand() % 16;
    memcpy(launched, plain, sizeof plain);
  }
  void compare() { logged(memcmp(plain, launched, sizeof plain) ? "different" : "same"); }
};
inline void returned(cudaError_t error) { printf("returned-%d\n", error); }
