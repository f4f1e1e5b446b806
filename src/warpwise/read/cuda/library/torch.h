// Enough of PyTorch's host side for an extension's launches to compile, and so to instantiate their kernels.
#pragma once
#include "half.h"

namespace c10 {
struct Half { unsigned short __bits; Half() = default; __both__ Half(float); __both__ operator float() const; };
struct BFloat16 { unsigned short __bits; BFloat16() = default; __both__ BFloat16(float); __both__ operator float() const; };
enum class ScalarType { Byte, Char, Short, Int, Long, Half, Float, Double, Bool, BFloat16 };
constexpr ScalarType kByte = ScalarType::Byte, kChar = ScalarType::Char, kShort = ScalarType::Short;
constexpr ScalarType kInt = ScalarType::Int, kLong = ScalarType::Long, kHalf = ScalarType::Half;
constexpr ScalarType kFloat = ScalarType::Float, kDouble = ScalarType::Double, kBool = ScalarType::Bool;
constexpr ScalarType kBFloat16 = ScalarType::BFloat16, kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt;
constexpr ScalarType kInt64 = kLong, kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;
namespace cuda { cudaStream_t getCurrentCUDAStream(int = -1); }
}

namespace at {
using namespace c10;
struct Tensor {
  template <class T = void> T* data_ptr() const;
  template <class T = void> T* mutable_data_ptr() const;
  template <class T = void> const T* const_data_ptr() const;
  template <class T> T* data() const;
  int64_t size(int64_t) const, stride(int64_t) const, numel() const, dim() const;
  ScalarType scalar_type() const, dtype() const;
  Tensor contiguous() const;
  bool is_contiguous() const, is_cuda() const, defined() const;
};
}
namespace torch { using namespace at; }

#define TORCH_CHECK(...) ((void)0)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() ((void)0)
// One of the types that each stands for.
#define __dispatch__(T, ...) do { using scalar_t = T; (__VA_ARGS__)(); } while (0)
#define AT_DISPATCH_INTEGRAL_TYPES(type, name, ...) __dispatch__(int, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES(type, name, ...) __dispatch__(float, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF AT_DISPATCH_FLOATING_TYPES
#define AT_DISPATCH_ALL_TYPES AT_DISPATCH_FLOATING_TYPES
#define AT_DISPATCH_FLOATING_TYPES_AND(first, ...) AT_DISPATCH_FLOATING_TYPES(__VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(first, second, ...) AT_DISPATCH_FLOATING_TYPES(__VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND AT_DISPATCH_FLOATING_TYPES_AND
#define AT_DISPATCH_ALL_TYPES_AND2 AT_DISPATCH_FLOATING_TYPES_AND2
