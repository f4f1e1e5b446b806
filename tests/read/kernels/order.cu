// Side effects, and the order in which they happen.

// out: 0 1 0 0 1 2 7
__global__ void logical_operators_stop_early(int* out, const int* in, int n) {
  int i = 0;
  out[0] = n < 0 && i++; out[1] = n > 0 || i++; out[2] = i;
  out[3] = n > 0 && i++; out[4] = n < 0 || ++i; out[5] = i;
  n > 0 && (out[6] = 7); n > 0 || (out[7] = 7);
}

// out: 2 3
__global__ void a_guard_keeps_its_load_and_its_division_from_running(int* out, const int* in, int n) {
  int zero = n - 5;
  out[0] = n < 0 && in[-1000000] ? 1 : 2; out[1] = zero ? 10 / zero : 3; out[2] = zero != 0 && 10 % zero;
}

// out: 0 20 1 20 0 2 3 0 2
__global__ void only_one_arm_of_a_conditional_runs(int* out, const int* in, int n) {
  int i = 0, j = 0;
  out[0] = n ? i++ : j++; out[1] = !n ? i += 10 : j += 20; out[2] = i; out[3] = j;
  n > 9 ? out[4] = 1 : out[5] = 2;
  (n ? out[6] : out[7]) = 3;
  out[8] = n < 3 ? 1 : n < 6 ? i++ ? 2 : 3 : 4;
}

// out: 12 7 12
__global__ void a_conditional_names_one_of_two_variables(int* out, const int* in, int n) {
  int a = 1, b = 2;
  (n > 9 ? a : b) = 7; (n < 9 ? a : b) += 10;
  const int& larger = a > b ? a : b;
  a++;
  out[0] = a; out[1] = b; out[2] = larger;
}

// out: 20 8 7 11 5
__global__ void commas(int* out, const int* in, int n) {
  int i = 0, j = (i++, i++, i * 10);
  out[0] = j; out[1] = (i = 7, j = i + 1), out[2] = i;
  (i++, j) = 3; out[3] = i + j;
  out[(i = 1, 4)] = n;
}

// out: 49 4 5 5 5 5 4 0 1 -1 -1
__global__ void assignments_have_values(int* out, const int* in, int n) {
  int a, b; unsigned char c; float f;
  a = c = 300 + n; out[0] = a;
  f = b = 2.5f; out[1] = f * 2;
  (a = 1) += 2; ++++a; out[2] = a;
  out[3] = out[4] = out[5] += n;
  if ((b = in[2]) > 0) out[6] = b;
  out[7] = out[8]++; out[9] = --out[10];
}

// out: 3 1 2 6 5 1 1
__global__ void a_compound_assignment_finds_its_target_once(int* out, const int* in, int n) {
  int i = 0; int* p = out + 4;
  out[i++] += 3; out[i++]++; *p++ += 5; (*p)++; ++*++p;
  out[2] = i; out[3] = p - out;
}

// out: 2 2 1 5
__global__ void a_value_outlives_its_source(int* out, const int* in, int n) {
  out[0] = 1;
  int old = out[0], copy = old;
  out[0] = 2; old++;
  out[1] = old; out[2] = copy;
  int a = n, b = a; a = 0; out[3] = b;
}

// out: 5 7 8 9 9 8
__global__ void a_braced_list_runs_left_to_right(int* out, const int* in, int n) {
  int i = n; int list[3] = {i++, i++, i++}; int2 pair{i++, i++};
  out[0] = list[0]; out[1] = list[2]; out[2] = pair.x; out[3] = pair.y;
  pair = {pair.y, pair.x}; out[4] = pair.x; out[5] = pair.y;
}

// out: 3 3 7 10 4 2 8 7
__global__ void inner_names_hide_outer_ones(int* out, const int* in, int n) {
  int x = 1;
  { int x = 2; x++; out[0] = x; { int n = x; out[1] = n; } }
  for (int x = 7; x < 8; x++) { out[2] = x; }
  if (int x = n * 2; x > 3) out[3] = x; else out[3] = -x;
  { int a[2] = {1, 2}; { int a[2] = {3, 4}; out[4] = a[1]; } out[5] = a[1]; }
  { int in[1] = {8}; out[6] = in[0]; }
  out[7] = x + n + in[1];
}
