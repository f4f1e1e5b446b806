// Pointers, references, arrays, vectors and structs.

// out: 9 36 49 3 1 4 1 56 4
__global__ void pointer_arithmetic(int* out, const int* in, int n) {
  const int *p = in + n, *end = &in[8];
  out[0] = p[-2]; out[1] = *(1 + p); out[2] = 2[p]; out[3] = end - p; out[4] = p < end;
  p -= 3u; out[5] = *p--; out[6] = *p;
  for (const int* q = in; q != end; q += 2) out[7] += *q;
  in += 2; out += 8; *out = *in;
}

// out: 1 36 9 9 4
__global__ void a_pointer_differs_by_path(int* out, const int* in, int n) {
  const int* p = n > 3 ? in + 1 : in + 2;
  out[0] = *p;
  if (n > 4) p += n; else p = in;
  out[1] = *p;
  int* q;
  for (int i = 0; i < 2; i++) { q = out + 2 + i; *q = 9; }
  q[1] = 4;
}

// out: 6 6 7 1 1 13
__global__ void references_follow_their_variable(int* out, const int* in, int n) {
  int x = 1, i = 2;
  int &same = x, &slot = out[i];
  const int &view = x, &copy = x + 0;
  const long& widened = x;
  same += n; i++; slot = 7;
  out[0] = x; out[1] = view; out[3] = copy; out[4] = widened;
  int* p = &x; *p *= 2; p[0]++; out[5] = same;
}

// out: 1 1
__global__ void a_reference_to_a_converted_copy(int* out, const int* in, int n) {
  long x = 1; int y = 1;
  const long long& other_type = x;
  const int& cast = (int)y;
  x = y = n;
  out[0] = other_type; out[1] = cast;
}

// out: 1084227584 129 1065353216 0 49 16 25
__global__ void casts_reinterpret_bytes(int* out, const int* in, int n) {
  float f = n;
  out[0] = *(int*)&f; out[1] = reinterpret_cast<unsigned&>(f) >> 23;
  ((float*)out)[2] = 1;
  int4 four = reinterpret_cast<const int4*>(in)[1];
  *(int2*)&out[4] = make_int2(four.w, four.x);
  out[6] = *(const int*)((const char*)in + 4 * n);
}

// out: 5 6 3 3 0 10 4 4
__global__ void local_arrays(int* out, const int* in, int n) {
  int a[6] = {1, n}, grid[2][3] = {{1, 2}, {4}}, flat[2][2] = {1, 2, 3}, sized[] = {5, 6, 7}, none[9] = {};
  out[0] = a[1] + a[n]; out[1] = grid[0][1] + grid[1][0] + grid[1][2]; out[2] = flat[1][0];
  out[3] = sizeof(sized) / sizeof(*sized); out[4] = none[n];
  for (int i = 0; i < 2; i++) { int fresh[5] = {0}; fresh[2] += n; out[5] += fresh[2]; }
  int* all = &grid[0][0]; out[6] = all[3];
  int (*row)[3] = grid; row++; out[7] = (*row)[0];
}

// out: 6 2 2 15 0 2 6 0 0 6
__global__ void vectors(int* out, const int* in, int n) {
  float4 v = make_float4(1, 2, 3, n), w = v;
  w.x += v.w; v = w; w.y = 0;
  uchar4 bytes = {1, 2, 255}; bytes.z++; int3 three = make_int3(n, 2, 3); double2 zero = {};
  out[0] = v.x; out[1] = v.y; out[2] = bytes.z + bytes.w + bytes.y; out[3] = three.x * three.z; out[4] = zero.y;
  v = make_float4(v.y, v.x, 0, 0); out[5] = v.x; out[6] = v.y;
  ((int2*)out)[4].y = (n > 2 ? v : w).y;
}

struct Inner { char tag; short pair[2]; };
struct Outer { int id; Inner inner; double weight; };
struct View { const int* data; int stride; };
struct Point { int x, y; };

// out: 4 5 4 24 9 0 5 6 5 7
__global__ void structs(int* out, const int* in, int n) {
  Outer a = {1, {2, {3, 4}}, 0.5}, b = a, list[2] = {a};
  b.inner.pair[1] = n; b.id++; list[1] = b;
  Outer* p = &list[n - 4]; p->weight *= 8;
  out[0] = a.inner.pair[1]; out[1] = p->inner.pair[1]; out[2] = list[1].weight; out[3] = sizeof(Outer);
  View view = {in, 2}; view.data++; out[4] = view.data[view.stride];
  Point* points = (Point*)out; points[3] = Point{n, 6}; points[4] = points[3]; points[4].y++;
}

__constant__ int table[2][3] = {{1, 2, 3}, {4}};
__constant__ Point origin = {7, -8};
__device__ int counter = 40;

// out: 7 -8 42
__global__ void file_scope_memory(int* out, const int* in, int n) {
  counter += 2;
  out[0] = table[1][0] + table[0][n - 3] + table[1][2]; out[1] = origin.y; out[2] = counter;
}

// threads: 8
// out: 54 41 30 21 14 9 6 5
__global__ void shared_memory(int* out, const int* in, int n) {
  __shared__ int tile[2][4], total;
  int t = threadIdx.x;
  tile[t / 4][t % 4] = in[t];
  if (t == 0) total = n;
  __syncthreads();
  int* flat = tile[0];
  out[t] = flat[7 - t] + total;
}

// threads: 8
// out: 140 7 -7 255 5 3
__global__ void atomics(int* out, const int* in, int n) {
  atomicAdd(out, in[threadIdx.x]); atomicMax(&out[1], threadIdx.x); atomicMin(out + 2, -(int)threadIdx.x);
  atomicOr(&out[3], 1 << threadIdx.x);
  if (threadIdx.x == 0) { out[4] = 3; out[5] = atomicExch(&out[4], n); }
}

// threads: 32
// out: 496 3 7 4
__global__ void shuffles(int* out, const int* in, int n) {
  int lane = threadIdx.x, sum = lane;
  for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(0xffffffff, sum, offset);
  int third = __shfl_sync(~0u, lane, 3), mirrored = __shfl_xor_sync(~0u, lane, 1), below = __shfl_up_sync(~0u, lane, 2);
  if (lane == 0) out[0] = sum;
  if (lane == 6) { out[1] = third; out[2] = mirrored; out[3] = below; }
}

// out: 5 1 12 16 28
__global__ void a_pointer_leads_into_one_of_two_arrays(int* out, const int* in, int n) {
  int front[2] = {1, 2}, back[2][2] = {{3, 4}, {5, 6}};
  for (int i = 0; i < 2; i++) { int* p = i ? front : back[1]; p[1] += 10; out[i] = *p; }
  out[2] = front[1]; out[3] = back[1][1];
  const int* p = in;
  if (n > 2) p = &back[0][0];
  for (int i = 0; i < 4; i++) out[4] += *p++;
}

struct Padded { char tag; int value; };
struct Row { int cells[3]; };

// out: 36 49 9 25 25 9 4 20
__global__ void casts_change_the_shape(int* out, const int* in, int n) {
  const int (*rows)[4] = (const int (*)[4])in;
  out[0] = rows[1][n - 3]; out[1] = ((const int3*)in)[2].y; out[2] = ((const Padded*)in)[1].value;
  out[3] = ((const Row*)in)[1].cells[n - 3]; out[4] = *(const short*)&in[n]; out[5] = ((const long long*)in)[1] >> 32;
  alignas(16) int own[2][4];
  *(int4*)own[1] = *(const int4*)in;
  void* erased = own; out[6] = ((int*)erased)[6]; out[7] = (const char*)(in + n) - (const char*)in;
}

// out: 9 7 9 3 1
__global__ void structs_are_copied_with_their_arrays(int* out, const int* in, int n) {
  Row a = {{1, 2, 3}}, b = a;
  b.cells[0] = 9; a = n > 2 ? b : a; b.cells[0] = 7;
  Row c = {{a.cells[2], a.cells[0]}};
  c = {{c.cells[1], c.cells[0]}};
  out[0] = a.cells[0]; out[1] = b.cells[0]; out[2] = c.cells[0]; out[3] = c.cells[1];
  for (int i = 0; i < 2; i++) { Row fresh = Row(); fresh.cells[i]++; out[4] += fresh.cells[0]; }
}

// out: 3 2 4
__global__ void a_pointer_moves_from_a_row_to_the_whole(int* out, const int* in, int n) {
  int grid[3][2] = {1, 2, 3, 4, 5, 6};
  int* p = grid[n - 4];
  for (int i = 0; i < 3; i++) { out[i] = *p; p = &grid[0][0] + 2 * i + 1; }
}
