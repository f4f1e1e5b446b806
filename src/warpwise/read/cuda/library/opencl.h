// What an OpenCL C compiler declares. A function without a body has its meaning in opencl.py or intrinsics.py, or is opaque.

#define restrict __restrict__
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong, size_t, uintptr_t;
typedef long ptrdiff_t, intptr_t;

#define NULL nullptr
#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define UINT_MAX 0xffffffffu
#define FLT_MAX 0x1.fffffep127f
#define MAXFLOAT FLT_MAX
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#define M_PI 3.14159265358979323846
#define M_PI_F 3.14159265358979323846f
#define M_E_F 2.7182818284590452354f

size_t get_global_id(uint), get_local_id(uint), get_group_id(uint);
size_t get_global_size(uint), get_local_size(uint), get_num_groups(uint);
void barrier(uint), work_group_barrier(uint), mem_fence(uint), read_mem_fence(uint), write_mem_fence(uint);
extern "C" int printf(__constant const char*, ...);

#define __vector__(T, n) typedef T T##n __attribute__((ext_vector_type(n)));
#define __number__(T) \
  __vector__(T, 2) __vector__(T, 3) __vector__(T, 4) __vector__(T, 8) __vector__(T, 16) \
  template <class From> T as_##T(From); \
  template <class From> T convert_##T(From value) { return value; } \
  template <class From> T convert_##T##_sat(From); \
  template <class From> T##2 convert_##T##2(From v) { return (T##2)(T(v[0]), T(v[1])); } \
  template <class From> T##4 convert_##T##4(From v) { return (T##4)(T(v[0]), T(v[1]), T(v[2]), T(v[3])); } \
  __extremes__(T) __extremes__(T##2) __extremes__(T##4) \
  inline T##2 min(T##2 a, T b) { return min(a, (T##2)b); } inline T##2 max(T##2 a, T b) { return max(a, (T##2)b); } \
  inline T##4 min(T##4 a, T b) { return min(a, (T##4)b); } inline T##4 max(T##4 a, T b) { return max(a, (T##4)b); } \
  inline T##4 clamp(T##4 x, T low, T high) { return min(max(x, low), high); } \
  __vector_access__(T, __global) __vector_access__(T, __local) __vector_access__(T, __private)
#define __extremes__(T) T min(T, T), max(T, T); inline T clamp(T x, T low, T high) { return min(max(x, low), high); }
// These need only the alignment of one element, so they are one access per element.
#define __vector_access__(T, space) \
  inline T##2 vload2(size_t at, const space T* p) { p += 2 * at; return (T##2)(p[0], p[1]); } \
  inline T##4 vload4(size_t at, const space T* p) { p += 4 * at; return (T##4)(p[0], p[1], p[2], p[3]); } \
  inline void vstore2(T##2 v, size_t at, space T* p) { p += 2 * at; p[0] = v[0]; p[1] = v[1]; } \
  inline void vstore4(T##4 v, size_t at, space T* p) { p += 4 * at; p[0] = v[0]; p[1] = v[1]; p[2] = v[2]; p[3] = v[3]; }
__number__(char) __number__(uchar) __number__(short) __number__(ushort) __number__(int) __number__(uint)
__number__(long) __number__(ulong) __number__(float) __number__(double)

#define __real__(T) \
  T sqrt(T), rsqrt(T), cbrt(T), fabs(T), erf(T), erfc(T), exp(T), exp2(T), exp10(T), expm1(T), log(T), log2(T); \
  T log10(T), log1p(T), sin(T), cos(T), tan(T), asin(T), acos(T), atan(T), sinh(T), cosh(T), tanh(T), floor(T); \
  T ceil(T), trunc(T), round(T), rint(T), pow(T, T), atan2(T, T), hypot(T, T), copysign(T, T), fmin(T, T); \
  T fmax(T, T), fmod(T, T), fma(T, T, T), powr(T, T), pown(T, int), sign(T), step(T, T), mix(T, T, T), normalize(T); \
  T native_exp(T), native_log(T), native_log2(T), native_sin(T), native_cos(T), native_sqrt(T), native_rsqrt(T); \
  T native_recip(T), native_divide(T, T), native_powr(T, T), half_exp(T), half_log(T), half_sqrt(T); \
  inline T mad(T a, T b, T c) { return a * b + c; }
#define __reals__(T) __real__(T) __real__(T##2) __real__(T##4) \
  int isnan(T), isinf(T), isfinite(T); \
  T dot(T##2, T##2), dot(T##4, T##4), length(T##2), length(T##4), distance(T##2, T##2), distance(T##4, T##4);
__reals__(float) __reals__(double)

#define __integer__(T, Unsigned) \
  T popcount(T), clz(T), mul_hi(T, T), rotate(T, T); \
  inline Unsigned abs(T x) { return x < 0 ? -Unsigned(x) : Unsigned(x); } \
  inline T mul24(T a, T b) { return a * b; } \
  inline T mad24(T a, T b, T c) { return a * b + c; }
__integer__(int, uint) __integer__(uint, uint) __integer__(long, ulong) __integer__(ulong, ulong)

#define __atomics__(prefix, T, space) \
  T prefix##add(volatile space T*, T), prefix##sub(volatile space T*, T), prefix##xchg(volatile space T*, T); \
  T prefix##min(volatile space T*, T), prefix##max(volatile space T*, T), prefix##and(volatile space T*, T); \
  T prefix##or(volatile space T*, T), prefix##xor(volatile space T*, T), prefix##cmpxchg(volatile space T*, T, T); \
  inline T prefix##inc(volatile space T* p) { return prefix##add(p, T(1)); } \
  inline T prefix##dec(volatile space T* p) { return prefix##sub(p, T(1)); }
#define __atomics_in__(space) \
  __atomics__(atomic_, int, space) __atomics__(atomic_, uint, space) __atomics__(atom_, int, space) \
  __atomics__(atom_, uint, space) __atomics__(atom_, long, space) __atomics__(atom_, ulong, space) \
  float atomic_xchg(volatile space float*, float);
__atomics_in__(__global) __atomics_in__(__local)
