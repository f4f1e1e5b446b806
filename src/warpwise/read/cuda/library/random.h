// cuRAND's generators, at their sizes. All of it is opaque.
#pragma once

#define __generator__(name, words) typedef struct name { unsigned long long __state[words]; } name##_t;
__generator__(curandStateXORWOW, 6) __generator__(curandStateMRG32k3a, 6) __generator__(curandStatePhilox4_32_10, 8)
__generator__(curandStateSobol64, 67)
typedef struct curandStateSobol32 { unsigned __state[35]; } curandStateSobol32_t;
typedef curandStateXORWOW curandState, curandState_t;
typedef unsigned curandDirectionVectors32_t[32];
typedef unsigned long long curandDirectionVectors64_t[64];

template <class State> __device__ void curand_init(unsigned long long, unsigned long long, unsigned long long, State*);
template <class T, class State> __device__ void curand_init(T*, unsigned long long, State*);
#define __draw__(Result, name) template <class State> __device__ Result name(State*);
__draw__(unsigned, curand) __draw__(uint4, curand4)
__draw__(float, curand_uniform) __draw__(float4, curand_uniform4) __draw__(double, curand_uniform_double)
__draw__(float, curand_normal) __draw__(float2, curand_normal2) __draw__(float4, curand_normal4)
__draw__(double, curand_normal_double)
