// Tensor cores. All of it is opaque, and a fragment's length is nominal.
#pragma once
#include "half.h"

namespace nvcuda::wmma {
struct matrix_a; struct matrix_b; struct accumulator; struct row_major; struct col_major;
namespace precision { struct tf32; }
enum layout_t { mem_row_major, mem_col_major };
template <class T> struct __stored { typedef T type; };
template <> struct __stored<precision::tf32> { typedef float type; };
template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
  typedef typename __stored<T>::type element_type;
  enum { num_elements = (__is_same(Use, matrix_b) ? K : M) * (__is_same(Use, matrix_a) ? K : N) / 32 };
  enum { num_storage_elements = num_elements };
  element_type x[num_elements];
};
template <class Fragment, class T> __device__ void fill_fragment(Fragment&, T);
template <class Fragment, class T> __device__ void load_matrix_sync(Fragment&, const T*, unsigned, layout_t = mem_row_major);
template <class Fragment, class T> __device__ void store_matrix_sync(T*, const Fragment&, unsigned, layout_t);
template <class D, class A, class B, class C> __device__ void mma_sync(D&, const A&, const B&, const C&, bool = false);
__device__ float __float_to_tf32(float);
}
