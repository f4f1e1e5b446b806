// Constructors, lambdas, functions as arguments, and variables that are seen as other types.

struct Counter {
    int total = 10, step;
    __device__ Counter(int step) : step(step) { total += step; }
    __device__ void add() { total += step; }
};

// out: 20 5 25
__global__ void constructed(int* out, const int* in, int n) {
    Counter first(n);
    first.add();
    Counter second = first;
    second.add();
    out[0] = first.total, out[1] = first.step, out[2] = second.total;
}

struct Defaults {
    int x = 3, pair[2] = {4, 5};
};

// out: 3 5
__global__ void default_members(int* out, const int* in, int n) {
    Defaults d;
    out[0] = d.x, out[1] = d.pair[1];
}

template <class T> struct alignas(16) Packed {
    static constexpr int size = 16 / sizeof(T);
    T parts[size];
    Packed() = default;
    __device__ explicit Packed(int4 bits) { memcpy(&parts, &bits, sizeof(bits)); }
    __device__ T& operator[](int at) { return parts[at]; }
};

// out: 16 65561 36 49 8
__global__ void packed(int* out, const int* in, int n) {
    Packed<short> p{*(const int4*)(in + 4)};
    p[3] += 1;
    *(Packed<short>*)out = p;
    out[4] = p.size;
}

// out: 6 5 7 12
__global__ void lambdas(int* out, const int* in, int n) {
    auto by_value = [=] { return n; };
    auto mixed = [&, out](int at) { out[at] = ++n; };
    mixed(0);
    out[1] = by_value();
    auto twice = [](int x) { return x + x; };
    mixed(2);
    out[3] = twice(out[0]);
}

__device__ int larger(int a, int b) { return a > b ? a : b; }
__device__ int added(int a, int b = 100) { return a + b; }
template <int (*Combine)(int, int)> __device__ int fixed(int a) { return Combine(a, 7); }
__device__ int passed(int (*combine)(int, int), int a) { return combine(a, 7); }

// out: 7 12 7 12 105
__global__ void functions_as_arguments(int* out, const int* in, int n) {
    out[0] = fixed<larger>(n), out[1] = fixed<&added>(n);
    out[2] = passed(larger, n), out[3] = passed(&added, n), out[4] = added(n);
}

// out: 20 30 1282 10 99
__global__ void parts_of_a_variable(int* out, const int* in, int n) {
    int4 v = make_int4(10, 20, 30, 40);
    int word = 0x0102;
    ((char*)&word)[1] = n;
    out[0] = ((int*)&v)[n - 4], out[1] = ((int2*)&v)[1].x, out[2] = word;
    ((int*)&v)[n - 2] = 99;
    out[3] = v.x, out[4] = v.w;
}

// out: 4 -1 1
__global__ void null_pointers(int* out, const int* in, int n) {
    const int *some = n > 2 ? in + 2 : nullptr, *none = n > 9 ? in : NULL;
    out[0] = some ? *some : -1;
    out[1] = none != NULL ? none[1] : -1;
    out[2] = !none;
}
