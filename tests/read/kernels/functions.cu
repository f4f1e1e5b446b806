// `__device__` functions.

__device__ int twice(int x) { return x + x; }
__device__ unsigned char low(int x) { return x; }
__device__ int scaled(int x, int by = 3) { x *= by; return x; }
__device__ int kind(int) { return 1; }
__device__ int kind(float) { return 2; }
template <class T, int N> __device__ T times(T x) { return x * N; }

// out: 10 4 5 30 6 12 4 36
__global__ void arguments_are_copied_and_converted(int* out, const int* in, int n) {
  int i = n;
  out[0] = twice(i++); out[1] = twice(2.9f); out[2] = low(256 + n); out[3] = scaled(i) + scaled(i, 2); out[4] = i;
  out[5] = kind(n) * 10 + kind(1.f); out[6] = times<float, 3>(1.5f); out[7] = scaled(scaled(twice(twice(1))));
}

__device__ void exchange(int& a, int& b) { int t = a; a = b; b = t; }
__device__ void add_twice(int& to, const int& what) { to += what; to += what; }
__device__ int bump(int* p) { return ++*p; }
__device__ int& element(int* p, int i) { return p[i]; }
__device__ int sum(const int values[], int count) { int s = 0; while (count--) s += *values++; return s; }

// out: 5 0 4 5 5 9 11 12 3
__global__ void references_and_pointers_reach_the_caller(int* out, const int* in, int n) {
  int a = 1, b = n, list[3] = {1, 2, 3};
  exchange(a, b); exchange(a, out[0]); add_twice(b, b);
  out[1] = a; out[2] = b; out[3] = bump(&b); out[4] = b;
  element(out, 5) = 8; element(out, 5)++; out[6] = sum(list, 3) + sum(in + 1, 2);
  b += bump(&b); out[7] = b;
  for (int i = 0; i < 6; i++) { bump(&i); out[8]++; }
}

__device__ int sign(int x) { if (x < 0) return -1; if (x == 0) return 0; return 1; }
__device__ int find(const int* in, int wanted) {
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) {
      switch (j) { case 3: continue; default: if (in[i * 4 + j] == wanted) return i * 10 + j; }
    }
  return -1;
}
__device__ void store_if(int* p, bool wanted) { if (!wanted) return; *p = 1; }

// out: -1 0 1 12 -1 0 1 3
__global__ void return_leaves_only_the_function(int* out, const int* in, int n) {
  out[0] = sign(-n); out[1] = sign(0); out[2] = sign(n); out[3] = find(in, in[6]); out[4] = find(in, in[7]);
  store_if(out + 5, false); store_if(out + 6, true);
  for (int i = -2; sign(i) < 1; i++) out[7]++;
}

struct Pair {
  int a, b;
  __device__ int total() const { return a + this->b; }
  __device__ void grow(int by) { a += by; }
  __device__ Pair operator+(const Pair& other) const { return {a + other.a, b + other.b}; }
  __device__ int operator()(int i) const { return a * i; }
};
__device__ Pair flipped(Pair p) { int a = p.a; p.a = p.b; p.b = a; return p; }
__device__ float2 operator*(float2 v, float by) { return make_float2(v.x * by, v.y * by); }
__device__ void operator+=(float2& v, float2 w) { v.x += w.x; v.y += w.y; }

// out: 8 8 3 12 5 8
__global__ void methods_and_operators(int* out, const int* in, int n) {
  Pair p = {1, n}; p.grow(2);
  Pair q = flipped(p) + p;
  out[0] = p.total(); out[1] = q.a; out[2] = p.a; out[3] = p(4); out[4] = flipped(p).a;
  float2 v = {1, 2}; v += v * 3; out[5] = v.y;
}

__device__ const int& smaller(const int& a, const int& b) { return b < a ? b : a; }

// out: 5 7 5
__global__ void a_function_returns_one_of_its_references(int* out, const int* in, int n) {
  int a = 9, b = 7;
  out[0] = smaller(a, n); out[1] = smaller(smaller(a, b), 8); out[2] = smaller(smaller(in[3], n), in[4]);
}

__device__ int max(int a, int b, int c) { return max(a, max(b, c)); }
namespace own { __device__ float sqrtf(float x) { return -x; } }
__device__ int make_odd(int x) { return x | 1; }

// out: 5 -4 5
__global__ void a_library_name_may_be_the_authors(int* out, const int* in, int n) {
  out[0] = max(1, n, 3); out[1] = own::sqrtf(4); out[2] = make_odd(4);
}

template <int N> __device__ int triangle() { if constexpr (N == 0) return 0; else return N + triangle<N - 1>(); }
template <bool ADD> __device__ void maybe(int& x) { if constexpr (ADD) x += 1; if constexpr (!ADD) x += 10; else x += 100; }
template <class... T> __device__ int total(T... each) { return (each + ... + 0); }
template <class T, int N> __device__ T last(const T (&list)[N]) { return list[N - 1]; }
template <class T> struct Box { T held; __device__ T get() const { return held; } };

// out: 10 101 10 10 5 4
__global__ void templates(int* out, const int* in, int n) {
  int list[3] = {1, 2, n};
  Box<unsigned char> box = {255}; box.held += n;
  out[0] = triangle<4>(); maybe<true>(out[1]); maybe<false>(out[2]); out[3] = total(n, 2, 3); out[4] = last(list);
  out[5] = box.get();
}

struct Cursor {
  const int* at;
  __device__ int operator*() const { return *at; }
  __device__ Cursor& operator++() { ++at; return *this; }
  __device__ Cursor operator++(int) { Cursor old = *this; ++at; return old; }
  __device__ const int& operator[](int i) const { return at[i]; }
  __device__ operator int() const { return -*at; }
  __device__ static int one() { return 1; }
};
__device__ const int* skip_small(const int* p) { for (;; p++) if (*p > 10) return p; }

// out: 4 16 -9 1 16 1 16
__global__ void a_struct_acts_as_a_pointer(int* out, const int* in, int n) {
  Cursor cursor = {in};
  ++++cursor;
  out[0] = *cursor++; out[1] = cursor[1]; out[2] = cursor; out[3] = Cursor::one(); out[4] = *skip_small(in);
  out[5] = (cursor++).one(); out[6] = *cursor;
}

struct Doubling { int x; __device__ void operator=(int value) { x = 2 * value; } };

// out: 0 2
__global__ void an_overloaded_assignment_reads_its_right_side_first(int* out, const int* in, int n) {
  Doubling pair[2] = {};
  int i = 0;
  pair[i] = ++i;
  out[0] = pair[0].x; out[1] = pair[1].x;
}
