// Branches, loops and jumps.

// out: 3 13 4 4 5
__global__ void for_with_clauses_left_out(int* out, const int* in, int n) {
  int i = 0;
  for (; i < 3;) i++;
  out[0] = i;
  for (i = 10;;) if (++i > 12) break;
  out[1] = i;
  for (;; i--) if (i < n) break;
  out[2] = i;
  for (;;) { out[3]++; if (out[3] == 4) break; }
  for (i = 0; i < n; i++);
  out[4] = i;
}

// out: 10 31 23 4 9 4 125
__global__ void for_with_unusual_steps(int* out, const int* in, int n) {
  for (int i = n; i--;) out[0] += i;
  for (unsigned s = 16; s > 0; s >>= 1) out[1] += s;
  for (int i = 0, j = 9; i < j; i++, j -= i) out[2] += j;
  for (float f = 0; f < 1; f += 0.25f) out[3]++;
  for (unsigned char c = 250; c != 3; c++) out[4]++;
  for (int i = 0; i < 20; i += in[i] + 1) out[5]++;
  for (int i = 1; i < 100; i *= 2.5) out[6] += i;
}

// out: 36 30 5 2
__global__ void the_body_changes_what_the_header_reads(int* out, const int* in, int n) {
  for (int i = 0; i < 10; i++) { if (i == 2) i += 3; out[0] += i; }
  int step = 1;
  for (int i = 0; i < 20; i += step) { step++; out[1] += i; }
  out[2] = 3;
  for (int i = 0; i < out[2]; i++) if (i < 2) out[2]++;
  for (int i = 0; i < n; i++) n--;
  out[3] = n;
}

// out: 5 7
__global__ void the_counter_outlives_its_loop(int* out, const int* in, int n) {
  int i, j;
  for (i = 0; i < 10; i++) if (i == n) break;
  for (j = 7; j < n; j++) out[2] = 1;
  out[0] = i; out[1] = j;
}

// out: 12 8 1 3 -1 1
__global__ void continue_goes_to_the_step_or_the_test(int* out, const int* in, int n) {
  for (int i = 0, j = 0; i < 6; i++, j += 2) { if (i & 1) continue; out[0] += j; }
  int i = 0;
  do { if (i == 2) continue; out[1] += i; } while (++i < n);
  do { out[2]++; continue; } while (0);
  while (i--) { if (i > 2) continue; out[3] += i; }
  out[4] = i;
  do out[5]++; while (n < 0);
}

// out: 2 0 1
__global__ void variables_rotate(int* out, const int* in, int n) {
  int a = 0, b = 1, c = 2;
  for (int i = 0; i < n; i++) { int t = a; a = b; b = c; c = t; }
  out[0] = a; out[1] = b; out[2] = c;
}

// out: 7 3
__global__ void jumps_belong_to_the_nearest_loop(int* out, const int* in, int n) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < n; j++) { if (j > i) break; if (j == 1) continue; out[0] += j; }
    if (i == 3) return;
    out[1]++;
  }
  out[2] = 1;
}

// out: -11 -10 -10 11000 10000 11100 -1100
__global__ void switch_falls_through(int* out, const int* in, int n) {
  for (int i = 0; i < 8; i++) {
    switch (i) {
      case 0: out[i] += 1;
      case 1: case 2: out[i] += 10; break;
      default: out[i] += 100;
      case 3: out[i] += 1000; if (i == 6) break;
      case 4: { out[i] += 10000; continue; }
      case 7: return;
    }
    out[i] = -out[i];
  }
}

// out: 1 1 2 3
__global__ void switch_reads_its_selector_once(int* out, const int* in, int n) {
  int i = 0;
  switch (i++) { case 0: i = 1; [[fallthrough]]; case 5: out[0] = i; break; case 1: out[0] = 99; }
  switch ((char)(n + 92)) { case 'a': switch (n) { case 5: out[1] = 1; break; } out[2] = 2; break; default: break; }
  switch (n) { case 5: for (;;) break; out[3] = 3; }
  switch (n) {}
}

// out: 2 3 4
__global__ void an_else_belongs_to_the_nearest_if(int* out, const int* in, int n) {
  if (n > 0) if (n > 9) out[0] = 1; else out[0] = 2;
  if (n < 0); else out[1] = 3;
  if constexpr (sizeof(int) == 4) out[2] = 4; else out[2] = 5;
}

// out: 7 15
__global__ void a_declaration_is_the_condition(int* out, const int* in, int n) {
  if (int left = n - 5) out[0] = left; else out[0] = left + 7;
  while (int left = n--) out[1] += left;
}

// out: 12
__global__ void range_for(int* out, const int* in, int n) {
  int values[3] = {1, 2, n};
  for (int& value : values) value *= 2;
  for (auto value : values) { if (value == 4) continue; out[0] += value; }
}

// threads: 8
// out: 1 1 2 6 15 15 0 15
__global__ void threads_go_their_own_ways(int* out, const int* in, int n) {
  int t = threadIdx.x, sum = 0;
  if (t == 6) return;
  for (int i = 0; i < t; i++) { if (i == 4) break; sum += in[i]; }
  out[t] = sum + 1;
}
