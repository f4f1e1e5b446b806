// Kernels of the kinds whose counters and times others have published. published.py has the figures.

// The ladder of matrix products. On its lowest rung, x selects the row.
__global__ void naive(const float* a, const float* b, float* c, int n) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, col = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= n || col >= n) return;
  float sum = 0.0f;
  for (int i = 0; i < n; i++) sum += a[row * n + i] * b[i * n + col];
  c[row * n + col] = sum;
}

__global__ void coalesced(const float* a, const float* b, float* c, int n) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= n || col >= n) return;
  float sum = 0.0f;
  for (int i = 0; i < n; i++) sum += a[row * n + i] * b[i * n + col];
  c[row * n + col] = sum;
}

template <int SIDE> __device__ void through_tiles(const float* a, const float* b, float* c, int n) {
  __shared__ float a_tile[SIDE][SIDE], b_tile[SIDE][SIDE];
  int x = threadIdx.x, y = threadIdx.y, col = blockIdx.x * SIDE + x, row = blockIdx.y * SIDE + y;
  float sum = 0.0f;
  for (int start = 0; start < n; start += SIDE) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + col];
    __syncthreads();
    for (int i = 0; i < SIDE; i++) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  c[row * n + col] = sum;
}

__global__ void tiles_32(const float* a, const float* b, float* c, int n) { through_tiles<32>(a, b, c, n); }
__global__ void tiles_16(const float* a, const float* b, float* c, int n) { through_tiles<16>(a, b, c, n); }

// 512 threads for 64 x 64 outputs: a column of 8 each.
__global__ void registers_1d(const float* a, const float* b, float* c, int n) {
  __shared__ float a_tile[64][8], b_tile[8][64];
  int t = threadIdx.x, top = blockIdx.y * 64, left = blockIdx.x * 64;
  float sum[8] = {};
  for (int start = 0; start < n; start += 8) {
    a_tile[t / 8][t % 8] = a[(top + t / 8) * n + start + t % 8];
    b_tile[t / 64][t % 64] = b[(start + t / 64) * n + left + t % 64];
    __syncthreads();
    for (int i = 0; i < 8; i++) {
      float from_b = b_tile[i][t % 64];
      for (int y = 0; y < 8; y++) sum[y] += a_tile[t / 64 * 8 + y][i] * from_b;
    }
    __syncthreads();
  }
  for (int y = 0; y < 8; y++) c[(top + t / 64 * 8 + y) * n + left + t % 64] = sum[y];
}

// 256 threads for 128 x 128 outputs: a patch of 8 x 8 each.
__global__ void registers_2d(const float* a, const float* b, float* c, int n) {
  __shared__ float a_tile[128][8], b_tile[8][128];
  int t = threadIdx.x, top = blockIdx.y * 128, left = blockIdx.x * 128;
  float sum[8][8] = {}, from_a[8], from_b[8];
  for (int start = 0; start < n; start += 8) {
    for (int y = 0; y < 128; y += 32) a_tile[y + t / 8][t % 8] = a[(top + y + t / 8) * n + start + t % 8];
    for (int y = 0; y < 8; y += 2) b_tile[y + t / 128][t % 128] = b[(start + y + t / 128) * n + left + t % 128];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 8; i++) {
      for (int y = 0; y < 8; y++) from_a[y] = a_tile[t / 16 * 8 + y][i];
      for (int x = 0; x < 8; x++) from_b[x] = b_tile[i][t % 16 * 8 + x];
      for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++) sum[y][x] += from_a[y] * from_b[x];
    }
    __syncthreads();
  }
  for (int y = 0; y < 8; y++)
    for (int x = 0; x < 8; x++) c[(top + t / 16 * 8 + y) * n + left + t % 16 * 8 + x] = sum[y][x];
}

// A transpose, and a short convolution that loses by staging.
__global__ void transpose(const float* in, float* out, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < n && y < n) out[x * n + y] = in[y * n + x];
}

__global__ void five_taps(const float* in, const float* mask, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0.0f;
  for (int tap = 0; tap < 5; tap++)
    if (i + tap - 2 >= 0 && i + tap - 2 < n) sum += in[i + tap - 2] * mask[tap];
  out[i] = sum;
}
