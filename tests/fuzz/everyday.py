"""Random kernels that reduce rows, count, convert and cooperate, spelled with templates, macros and helpers.

Their floats only hold small integers, so that a sum has the same bits in any order.
"""

from fuzz.cases import Case, indented

from warpwise.ir.launch import Launch

_PRELUDE = """#define AT(row, column) ((row) * w + (column))
#define CLIP(v) ((v) > 2 ? 2 : (v))
#define A(place) a[place]
#define TWIN(row, column) (twin[(row) * w + (column)])
#define OWN(column) twin[x * w + (column)]
typedef float real;
template <class V> __device__ V doubled(V v) { return v + v; }
__device__ int bin_of(int v) { return v < 0 ? 0 : v; }
__device__ int count_in(const unsigned char* a, int n, int x) {
    int count = 0;
    for (int j = 0; j < n; j++) count += a[j] > x;
    return count;
}
__device__ void mark(int* best, int k) { while (k > 0) best[--k] += 2; }
"""
_DOWN = "for (j = k - 1; j >= 0; --j) {"


def make_everyday_case(dice, launches=3):
    type = dice.pick("float", "int", "real", "T", "double", "T")
    instance = dice.pick("float", "int", "double")
    block = dice.pick(32, 64, 16, 33)
    kind = dice.pick(_rows, _rows, _rows, _elements, _elements, _cooperating, _recurrences, _sums, _flat)
    lines = kind(dice, type, block)
    parameters = (
        "const {0}* a, const unsigned char* bytes, {0}* out, {0}* twin, int* best, int* bins, int n, int k, int w"
    )
    head = "template <class T> " * (type == "T") + f"__global__ void fuzzed({parameters.format(type)}) {{"
    tail = [f"template __global__ void fuzzed<{instance}>({parameters.format(instance)});"] * (type == "T")
    source = "\n".join([head, *indented(lines), "}", *tail, ""])
    made = tuple(_launch(dice, block, is_first=not turn) for turn in range(launches))
    return Case(source, made, (("out", "twin"),) * dice.chance(10), _PRELUDE, is_exact=True)


def _launch(dice, block, is_first):
    grid = 2 if is_first else dice.between(1, 3)
    n = grid * block - dice.below(3) if is_first else dice.pick(grid * block, dice.between(0, grid * block + 9), 1)
    k = dice.pick(40, 70) if is_first else dice.pick(dice.between(1, 70), 32, 1, 0, -1)
    return Launch((grid, 1, 1), (block, 1, 1), {"n": n, "k": k, "w": 72 + dice.pick(0, 0, 1, 4)})


def _for_each_item(dice, body):
    first = "blockIdx.x * blockDim.x + threadIdx.x"
    return dice.pick(
        [f"int x = {first};", "if (x >= n) return;", *body],
        [f"const size_t x = {first};", "if (x < n) {", *body, "}"],
        [f"for (int x = {first}; x < n; x += gridDim.x * blockDim.x) {{", *body, "}"],
    )


def _loop(dice, body):
    return dice.pick(
        ["for (int j = 0; j < k; j++) {", *body, "}"],
        [f"for (int j = {dice.pick(0, 1, 3)}; j < k; j++) {{", *body, "}"],
        ["for (int j = 1; j <= k - 1; j += 2) {", *body, "}"],
        ["for (int j = k - 1; j >= 0; j--) {", *body, "}"],
        ["{", "int j = 0;", "while (j < k) {", *body, "++j;", "}", "}"],
        [
            "{",
            "int j = 1;",
            "while (j < k) {",
            *body,
            "++j;",
            "}",
            "for (j = 0; j < 1 && j < k; j++) {",
            *body,
            "}",
            "}",
        ],
        [
            "{",
            "int j;",
            "j = 0;",
            "while (j < k && j < 2) j++;",
            "j = 0;",
            "while (j < 1) j++;",
            _DOWN,
            *body,
            "}",
            "}",
        ],
        ["for (int j = 0;; j++) {", "if (j >= k) break;", *body, "}"],
        ["if (k > 0) {", "int j = 0;", "do {", *body, "} while (++j != k);", "}"],
    )


def _rows(dice, type, block):
    place = dice.pick("AT(x, j)", "x * w + j", "x * w + j", "j * (n + 1) + x")

    def value():
        return dice.pick("{}", "{}", "CLIP({})", "doubled({})", "({} - 1)").format(
            dice.pick(f"a[{place}]", f"a[{place}]", f"A({place})")
        )

    def reduction():
        sign = dice.pick(">", "<", ">=", "<=")
        v = value()
        return dice.pick(
            [f"sum += {v};"],
            [f"sum = sum + {v} * a[j];"],
            [f"if ({v} > 0) count++;"],
            [f"if (a[{place}] {sign} top) top = a[{place}];"],
            [f"top = max(top, a[{place}]);"],
            ["{", f"{type} v = {v};", f"if (v {sign} top) {{", "top = v;", "at = j;", "}", "}"],
            [f"twin[{place}] = {v} - top;"],
            [f"twin[{place}] = {v} + 1;", f"sum += twin[{place}];"],
            [f"twin[{place}] += sum;"],
            [f"atomicAdd(&bins[j % 5], bytes[{place}]);"],
            ["count ^= j;"],
            [f"if ({v} > 1) at = {dice.pick(0, 1, 'true')};"],
        )

    body = [
        f"{type} sum = {dice.pick(0, 0, 3)}, top = {dice.pick(0, 1, 'a[x]')};",
        f"int at = {dice.pick(0, -1)}, count = 0;",
    ]
    if dice.chance(20):
        body += ["for (int j = 0; j < k; j++) {", f"twin[{place}] = {value()} - top;", f"sum += twin[{place}];", "}"]
        body += [f"for (int i = 0; i < k; i++) twin[{place.replace('j', 'i')}] += sum;"]
    for _ in range(dice.between(1, 3)):
        loop = _loop(dice, [line for _ in range(dice.pick(1, 1, 2)) for line in reduction()])
        leaves = dice.pick("if (bytes[x] == t) { best[x] = t; break; }", "if (x > 2) { if (bytes[x] > t) continue; }")
        body += ["for (int t = 0; t < 2; t++) {", leaves, *loop, "}"] if dice.chance(8) else loop
        body += dice.pick([], [], ["sum = CLIP(sum);"], ["best[x] = count;"], ["count += best[x];"])
    result = dice.pick(
        "best[x] = at + count + (int)sum + (int)top;",
        "best[x] += at - count + (int)(sum - top);",
        "best[x] = at + count + (top > 1) + (int)fabsf(sum - top);",
        "best[x] = at + count + (int)sum + (int)copysignf(1, top);",
    )
    return _for_each_item(dice, [*body, result])


def _elements(dice, type, block):
    def statement():
        return dice.pick(
            "out[x] = doubled(a[x]);",
            "out[x] += a[x] + bytes[x];",
            "twin[x] = out[x] - 1;",
            "out[x] = A(x) - A(x + 1);",
            "best[x] = bytes[3 * x] + bytes[3 * x + 1] - bytes[3 * x + 2];",
            "if (a[x] > 1) best[x] = 1;",
            "best[x] = a[x + 1];",
            "atomicAdd(&bins[bytes[x]], 1);",
            "atomicAdd(bins + bin_of(bytes[x] * 9), (int)a[x]);",
            "atomicAdd(bins, (int)a[x]);",
            "if (bytes[x] > 1) atomicMax(&bins[0], x);",
        )

    lines = [statement() for _ in range(dice.between(1, 3))]
    is_mixed = len({line.partition("(&")[0].partition("(bins")[0][-9:] for line in lines if "atomic" in line}) > 1
    return _for_each_item(dice, [line for line in lines if not (is_mixed and "Max" in line)])


def _flat(dice, type, block):
    def statement():
        return dice.pick(
            "out[x] = a[row * w + column];",
            "best[column * (n + 1) + row] = a[x] - bytes[column];",
            "twin[x] = (x - row * columns - 2 < 1) + bytes[row];",
            f"atomicAdd(&bins[{dice.pick('row', 'row % 2', 'column', 'AT(row, 1)')}], (int)a[x]);",
            "if (bytes[x] > 1) atomicAdd(bins + row + 1, column);",
        )

    index = dice.pick("int", "unsigned", "long long")
    return [
        "const int columns = w - 68, rows = n / 8;",
        f"{index} x = blockIdx.x * blockDim.x + threadIdx.x, row = x / columns;",
        f"int column = {dice.pick('x % columns', 'x - row * columns', 'x - x / columns * columns')};",
        f"if ({dice.pick('x >= rows * columns', 'row >= rows')}) return;",
        *(statement() for _ in range(dice.between(1, 2))),
    ]


def _sums(dice, type, block):
    place = dice.pick("x * w + j", "j * (n + 1) + x")
    value = dice.pick(f"a[{place}]", f"doubled(a[{place}]) - bytes[j]", f"A({place}) * A(j)")
    target = dice.pick("out[x]", "twin[x]", "TWIN(x, 71)", "OWN(71)")
    counts = "count_in(bytes + x * w, k, count) * (x > 3 ? count_in(bytes, 2, 0) : 1)"
    return _for_each_item(
        dice,
        dice.pick(
            _loop(dice, [f"{target} += {value};"]),
            [f"{type} sum = {dice.pick(0, 0, 1)};", *_loop(dice, [f"sum += {value};"]), f"{target} += sum;"],
            ["int count = 0;", *_loop(dice, [f"if ({value} > 0) count++;"]), "best[x] += count;"],
            [f"{type} sum = 0;", *_loop(dice, [f"sum += {value};", f"{dice.pick('out', 'twin')}[x * w + j] = sum;"])],
            [
                "int count = 2;",
                f"best[x] = count + {counts};",
            ],
            ["if (x % 3) mark(best + x * w, k);", "out[x] = count_in(bytes + x, k, x % 4);"],
        ),
    )


def _recurrences(dice, type, block):
    def element(buffers=("out", "twin", "a")):
        buffer, column = dice.pick(*buffers), f"j + {dice.pick(0, 0, 1, 1, 2)}"
        behind_macro = dice.pick(f"TWIN(x, {column})", f"OWN({column})")
        return behind_macro if buffer == "twin" and dice.chance(25) else f"{buffer}[x * w + {column}]"

    def statement(at):
        target = element(("out", "twin"))
        return dice.pick(
            f"{target} = CLIP({element()} - {element()});",
            f"{target} = {element()} - {element(['a'])};",
            f"{target} = {element()};",
            f"{target} += {element(['a'])};",
            f"{target}++;",
            f"sum += {element()};",
            f"{type} v{at} = {element()};",
            f"sum += bytes[j] > 1 ? {element()} : 1;",
        )

    lines = [statement(at) for at in range(dice.between(1, 4))]
    body = _loop(dice, lines) if dice.chance(75) else ["int j = 3;", *lines]
    return _for_each_item(dice, [f"{type} sum = 0;", *body, "best[x] = (int)sum;"])


def _cooperating(dice, type, block):
    start = [
        "int t = threadIdx.x, x = blockIdx.x * blockDim.x + t;",
        f"__shared__ {type} tile[{block}];",
        f"{type} sum = 0;",
    ]
    source = dice.pick("a[first + t]", "x < n ? a[x * w + first] : 0")
    products = [
        *("for (int first = 0; first < k; first += 32) {", f"tile[t] = {source};", "__syncthreads();"),
        *("for (int j = 0; j < 8; j++) sum += tile[j] * (x % 3);", "__syncthreads();", "}"),
        "if (x < n) out[x] = sum;",
    ]
    tree = [
        *("tile[t] = x < n ? a[x] : 0;", "__syncthreads();", "for (int step = 1; step < blockDim.x; step *= 2) {"),
        *(
            "int at = 2 * step * t;",
            "if (at + step < blockDim.x) tile[at] += tile[at + step];",
            "__syncthreads();",
            "}",
        ),
        "if (t == 0) out[blockIdx.x] = tile[0] + sum;",
    ]
    return [*start, *dice.pick(products, tree)]
