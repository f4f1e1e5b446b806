// Scalar types, conversions and maths.

// out: -128 255 -32764 1 -51 255 0 127
__global__ void narrow_types_wrap(int* out, const int* in, int n) {
  signed char c = 127; unsigned char u = 0; short s = 32767; unsigned short w = 65535;
  c++; --u; s += n; w *= w;
  out[0] = c; out[1] = u; out[2] = s; out[3] = w;
  char plain = 200 + n;
  out[4] = plain; out[5] = u++; out[6] = u; out[7] = (c -= 1);
}

// out: 305 -206 -205 3280 1 102 144 102
__global__ void narrow_types_promote(int* out, const int* in, int n) {
  unsigned char a = 200 + n, b = 100;
  out[0] = a + b; out[1] = ~a; out[2] = -a; out[3] = a << 4; out[4] = b - a < 0;
  a >>= 1; b <<= 2;
  out[5] = a; out[6] = b; out[7] = +a;
}

// out: 3 2147483644 2 216 3 16777218 -4
__global__ void compound_assignment_computes_in_the_common_type(int* out, const int* in, int n) {
  int i = 7; i *= 0.5; out[0] = i;
  i = -7; i /= 2u; out[1] = i;
  i = 3; i += -0.5f; out[2] = i;
  unsigned char c = 200; c /= -n; out[3] = c;
  short s = -9; s %= 4u; out[4] = s;
  float f = 16777216; f += 1.0000001; out[5] = f;
  i = -8; i >>= 1ull; out[6] = i;
}

// out: 0 1 -2 -2 -3 15 1 0 1 1
__global__ void signed_meets_unsigned(int* out, const int* in, int n) {
  int minus = -n; unsigned one = 1; long wide = -n;
  out[0] = minus < one; out[1] = wide < one; out[2] = minus / 2; out[3] = minus % 3;
  out[4] = minus >> 1; out[5] = (unsigned)minus >> 28; out[6] = threadIdx.x - 1 > 0;
  out[7] = minus < sizeof(int); out[8] = (n ? minus : one) > 0; out[9] = -one > 0;
}

// out: 20 15 1 4 1 1 0 1 1
__global__ void wide_integers(int* out, const int* in, int n) {
  long long big = (long long)n << 40; unsigned long long all = ~0ull; size_t size = n;
  out[0] = big >> 38; out[1] = all >> 60; out[2] = (size - 6) / 2 > 100; out[3] = 0xffffffff + n;
  out[4] = 4294967295 + n > n; out[5] = -2147483648 < n; out[6] = 18446744073709551615ull % n;
  out[7] = (int64_t)(uint32_t)-n >> 31; out[8] = (float)all > 1e19f;
}

// out: 3 1 0 1 0 1 -1 -2 1
__global__ void booleans(int* out, const int* in, int n) {
  bool b = n, half = 0.5f, wide = 256, none = 0.0;
  out[0] = b + half + wide + none;
  b += 2; out[1] = b;
  b -= 1; out[2] = b;
  b |= 4; out[3] = b;
  b &= 2; out[4] = b;
  out[5] = !n + !!n; out[6] = -half; out[7] = ~wide; out[8] = in[half]; out[9] = (n > 1) ^ (n > 2);
}

// out: 1042983595 1041865114 0 500000000 -14 4 16777216 -2147483648 0 0 1069547520
__global__ void floats_keep_their_width(int* out, const int* in, int n) {
  float tenth = 0.1f * n; double exact = 0.1 * n;
  out[0] = __float_as_int(tenth / 3); out[1] = __float_as_int(tenth * 0.3); out[2] = 0.1f == 0.1;
  out[3] = exact * 1e9; out[4] = -2.9f * n; out[5] = n / 2 * 2.0f; out[6] = (float)16777217;
  out[7] = __float_as_int(-0.0f); out[8] = __float_as_int(0 - 0.0f); out[9] = __float_as_int(-0);
  tenth++; out[10] = __float_as_int(tenth);
}

// out: 0 1 1 1 1 3 2 1
__global__ void nan_fails_every_comparison(int* out, const int* in, int n) {
  float nan = NAN * n;
  out[0] = nan < 1; out[1] = !(nan >= 1); out[2] = nan != nan; out[3] = nan ? 1 : 2; out[4] = isnan(nan);
  for (int i = 0; !(nan > in[i]) && i < 3; i++) out[5]++;
  out[6] = fmaxf(nan, 2); out[7] = isinf(INFINITY * n);
}

// out: 97 -1 8 5 1000 16 1 40 4 5 0 5
__global__ void literals(int* out, const int* in, int n) {
  out[0] = 'a'; out[1] = '\xff'; out[2] = 010; out[3] = 0b101; out[4] = 1'000; out[5] = 0x1p4f; out[6] = true;
  out[7] = sizeof(double4) + alignof(float2); out[8] = sizeof(n++); out[9] = n; out[10] = int(); out[11] = int{n};
}

// out: 1070228162 -3 3 3 2 5 10 5 -20 25 1218 916 7 31 3 223606797
__global__ void maths(int* out, const int* in, int n) {
  float x = n * 0.5f;
  out[0] = __float_as_int(sqrtf(x)); out[1] = floorf(-x); out[2] = ceil(x); out[3] = roundf(x); out[4] = rintf(x);
  out[5] = fabsf(-x) * 2; out[6] = min(n, 3) + max(n, 7); out[7] = abs(-n); out[8] = fmodf(-7, x) * 10;
  out[9] = pow(n, 2); out[10] = expf(x) * 100; out[11] = logf(x) * 1000; out[12] = fmaf(x, x, 0.75f);
  out[13] = __popc(n) + __clz(n); out[14] = min(-n, 3u); out[15] = sqrt(n) * 1e8;
}

enum Colour { RED, GREEN = 4, BLUE };
enum class Small : unsigned char { LAST = 255 };
constexpr int WIDTH = 3;
const float SCALE = 1.5f;
namespace sizes { constexpr unsigned HEIGHT = WIDTH * 2; }
struct Limits { static constexpr int MOST = 9; enum { LEAST = -2 }; };

// out: 1 -1 255 4 1 7 32 1
__global__ void named_constants(int* out, const int* in, int n) {
  Colour colour = (Colour)n;
  out[0] = colour == BLUE; out[1] = GREEN - n; out[2] = (int)Small::LAST; out[3] = WIDTH * SCALE;
  out[4] = sizes::HEIGHT - 7 > 0; out[5] = Limits::MOST + Limits::LEAST; out[6] = warpSize; out[7] = RED - 1 < 0;
}

#define SUM 1 + 2
#define SQUARE(x) x * x
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define AT(row, column) out[(row) * 2 + (column)]
#define SWAP(a, b) do { int t = a; a = b; b = t; } while (0)
#define EACH(i, count) for (int i = 0; i < count; ++i)
#define GLUE(a, b) a##b
#define APPLY(a, op, b) a op b

// out: 11 11 2 3 9 3 3 4 5
__global__ void macros_are_text(int* out, const int* in, int n) {
  int i = 1, j = 9;
  out[0] = SUM * n; out[1] = SQUARE(n + 1); out[2] = LARGER(i++, 0); out[3] = i;
  SWAP(i, j);
  AT(2, 0) = i; AT(2, 1) = j;
  EACH(k, 3) GLUE(o, ut)[6] += k;
  out[7] = APPLY(n, -, 1); APPLY(out[8], +=, n);
}
