// Complex numbers, as cuBLAS and cuFFT have them.
#pragma once

typedef float2 cuFloatComplex, cuComplex, cufftComplex;
typedef double2 cuDoubleComplex, cufftDoubleComplex;
typedef float cufftReal;
typedef double cufftDoubleReal;
#define __complex__(C, T, f) \
  __both__ inline C make_##C(T real, T imaginary) { return {real, imaginary}; } \
  __both__ inline T cuCreal##f(C a) { return a.x; } \
  __both__ inline T cuCimag##f(C a) { return a.y; } \
  __both__ inline C cuConj##f(C a) { return {a.x, -a.y}; } \
  __both__ inline C cuCadd##f(C a, C b) { return {a.x + b.x, a.y + b.y}; } \
  __both__ inline C cuCsub##f(C a, C b) { return {a.x - b.x, a.y - b.y}; } \
  __both__ inline C cuCmul##f(C a, C b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
  __both__ C cuCdiv##f(C, C); \
  __both__ T cuCabs##f(C);
__complex__(cuFloatComplex, float, f) __complex__(cuDoubleComplex, double, )
__both__ inline cuComplex make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
