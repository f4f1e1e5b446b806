// CUB's reductions and scans. All of it is opaque, and the size of their storage is nominal.
#pragma once

namespace cub {
struct Sum {}; struct Max {}; struct Min {};
enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };
#define __collective__(name, methods) \
  template <class T, int... Shape> struct name { \
    struct TempStorage { T __partial[32]; }; \
    __device__ name(); \
    __device__ name(TempStorage&); \
    methods \
  };
#define __reduction__(name) template <class... Rest> __device__ T name(T, Rest...); \
  template <int N, class... Rest> __device__ T name(T (&)[N], Rest...);
#define __scan__(name) template <class... Operands> __device__ void name(Operands&&...);
__collective__(BlockReduce, __reduction__(Sum) __reduction__(Reduce))
__collective__(WarpReduce, __reduction__(Sum) __reduction__(Reduce))
#define __scans__ __scan__(InclusiveSum) __scan__(ExclusiveSum) __scan__(InclusiveScan) __scan__(ExclusiveScan)
__collective__(BlockScan, __scans__)
__collective__(WarpScan, __scans__)
}
