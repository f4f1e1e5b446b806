// Asynchronous copies, with their barriers and pipelines. All of it is opaque.
#pragma once
#include "traits.h"

__device__ void __pipeline_memcpy_async(void*, const void*, size_t, size_t = 0);
__device__ void __pipeline_commit(), __pipeline_wait_prior(size_t);

namespace cuda {
enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_block, thread_scope_thread };
enum class pipeline_role { producer, consumer };
template <size_t Alignment> struct aligned_size_t {
  size_t value;
  __both__ explicit constexpr aligned_size_t(size_t value) : value(value) {}
  __both__ constexpr operator size_t() const { return value; }
};
template <thread_scope Scope> struct barrier {
  unsigned long __state;
  typedef unsigned long arrival_token;
  __device__ arrival_token arrive(ptrdiff_t = 1);
  __device__ void wait(arrival_token) const, arrive_and_wait(), arrive_and_drop();
};
template <thread_scope Scope> __device__ void init(barrier<Scope>*, ptrdiff_t);
template <thread_scope Scope, unsigned char Stages> struct pipeline_shared_state { unsigned long __state[2 * Stages + 1]; };
template <thread_scope Scope> struct pipeline {
  unsigned __state;
  __device__ void producer_acquire(), producer_commit(), consumer_wait(), consumer_release();
  __device__ bool quit();
};
__device__ pipeline<thread_scope_thread> make_pipeline();
template <class Group, thread_scope Scope, unsigned char Stages, class... Role>
__device__ pipeline<Scope> make_pipeline(const Group&, pipeline_shared_state<Scope, Stages>*, Role...);
template <unsigned char Stages> __device__ void pipeline_consumer_wait_prior(pipeline<thread_scope_thread>&);
template <class Size, class Sync> __device__ void memcpy_async(void*, const void*, Size, Sync&);
template <class Group, class Size, class Sync> __device__ void memcpy_async(const Group&, void*, const void*, Size, Sync&);
}
