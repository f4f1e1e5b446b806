"""Respells the examples in eight ways, and sets the predicted time of each rewrite beside that of the plain spelling.

It exits with 1 if the check withholds a rewrite, or if one both takes a tenth longer and gains a tenth less.
Name kernels to try only those.
"""

import re
import sys
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from cases import CASES

from warpwise import optimize
from warpwise.read.cuda import read_cuda

BY_NAME = {case.name: case for case in CASES}


@dataclass(frozen=True)
class Parts:
    """A kernel in which each thread has one item, and at most one loop to respell, over `j`."""

    extents: dict[str, str]  # of the ids, x first
    before: str = ""
    start: str = "0"
    stop: str = ""
    turn: str = ""
    after: str = ""
    walks: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a load's first address, step and offset

    def body(self, loop, is_strided=False, is_guarded=True):
        ids = {v: f"blockIdx.{d} * blockDim.{d} + threadIdx.{d}" for v, d in zip(self.extents, "xy", strict=False)}
        work = f"{self.before} {loop} {self.after}"
        if is_strided:
            steps = (
                f"{v} < {end}; {v} += gridDim.{d} * blockDim.{d}"
                for (v, end), d in zip(self.extents.items(), "xy", strict=False)
            )
            return (
                " ".join(f"for (int {v} = {ids[v]}; {s})" for v, s in zip(ids, steps, strict=True)) + f" {{ {work} }}"
            )
        declared = " ".join(f"int {v} = {value};" for v, value in ids.items())
        return f"{declared} if (!({self.inside})) return; {work}" if is_guarded else f"{declared} {work}"

    @property
    def inside(self):
        return " && ".join(f"{variable} < {extent}" for variable, extent in self.extents.items())

    def at(self, turn):
        return "{ " + re.sub(r"\bj\b", f"({turn})", self.turn) + " }"


def spellings(parts):
    start, stop, turn = parts.start, parts.stop, parts.turn
    plain = f"for (int j = {start}; j < {stop}; j++) {{ {turn} }}" if turn else ""
    yield "plain", parts.body(plain)
    yield "grid stride", parts.body(plain, is_strided=True)
    if not turn:
        return
    moved, pointers, steps = turn, "", ""
    for at, (load, (first, step, *offset)) in enumerate(parts.walks.items()):
        moved, pointers = (
            moved.replace(load, f"p{at}[{''.join(offset) or 0}]"),
            f"{pointers} const auto* p{at} = {first};",
        )
        steps += f", p{at} += {step}"
    loops = {
        "countdown": f"for (int left = {stop} - ({start}); left > 0; left--) {parts.at(f'{stop} - left')}",
        "!=": f"for (int j = {start}; j != {stop}; ++j) {{ {turn} }}",
        "do": f"int j = {start}; if (j < {stop}) do {{ {turn} }} while (++j < {stop});",
        "endless": f"int j = {start}; for (;;) {{ if (j >= {stop}) break; {turn} j += 1; }}",
        "pointers": f"{pointers} for (int j = {start}; j < {stop}; j++{steps}) {{ {moved} }}",
        "unrolled": f"int j = {start}; for (; j + 1 < {stop}; j += 2) {{ {parts.at('j')} {parts.at('j + 1')} }}"
        f" for (; j < {stop}; j++) {{ {turn} }}",
    }
    yield from ((name, parts.body(loop)) for name, loop in loops.items())
    stores = {
        part: re.sub(r"(^|; )(\w+\[)", rf"\1if ({parts.inside}) \2", getattr(parts, part))
        for part in ("before", "after")
    }
    if "[" not in stop:
        guarded = f"for (int j = {start}; j < {stop}; j++) if ({parts.inside}) {{ {turn} }}"
        yield "guard inside", replace(parts, **stores).body(guarded, is_guarded=False)


KERNELS = {
    "matmul": Parts(
        {"col": "n", "row": "m"}, "float sum = 0;", "0", "k", "sum += a[row * k + j] * b[j * n + col];",
        "c[row * n + col] = sum;", {"a[row * k + j]": ("a + row * k", "1"), "b[j * n + col]": ("b + col", "n")},
    ),
    "gram": Parts(
        {"x": "n", "y": "n"}, "c[y * n + x] *= beta;", "0", "k", "c[y * n + x] += a[y * k + j] * a[x * k + j];",
        "", {"a[y * k + j]": ("a + y * k", "1"), "a[x * k + j]": ("a + x * k", "1")},
    ),
    "matvec": Parts(
        {"row": "rows"}, "", "0", "cols", "y[row] += a[row * cols + j] * x[j];",
        "", {"a[row * cols + j]": ("a + row * cols", "1"), "x[j]": ("x", "1")},
    ),
    "lower_matvec": Parts(
        {"row": "rows"}, "float sum = 0;", "0", "row + 1", "sum += a[row * pitch + j] * x[j];",
        "y[row] = sum;", {"a[row * pitch + j]": ("a + row * pitch", "1"), "x[j]": ("x", "1")},
    ),
    "fir": Parts(
        {"i": "n"}, "float sum = 0;", "-RADIUS", "RADIUS + 1",
        "if (i + j >= 0 && i + j < n) sum += signal[i + j] * taps[j + RADIUS];",
        "out[i] = sum;", {"signal[i + j]": ("signal + i - RADIUS", "1"), "taps[j + RADIUS]": ("taps", "1")},
    ),
    "blur": Parts(
        {"x": "width", "y": "height"}, "float sum = 0;", "-4", "5",
        "for (int dx = -4; dx <= 4; dx++)"
        " sum += image[clamp_to(y + j, height) * width + clamp_to(x + dx, width)] * weights[(j + 4) * 9 + dx + 4];",
        "out[y * width + x] = sum;", {"weights[(j + 4) * 9 + dx + 4]": ("weights", "9", "dx + 4")},
    ),
    "nearest": Parts(
        {"i": "n"}, "float best = FLT_MAX; int chosen = -1;", "0", "k",
        "float distance = 0; for (int d = 0; d < DIMS; d++) {"
        " float diff = points[i * DIMS + d] - centers[j * DIMS + d];"
        " distance += diff * diff; } if (distance < best) { best = distance; chosen = j; }",
        "label[i] = chosen;", {"centers[j * DIMS + d]": ("centers", "DIMS", "d")},
    ),
    "spmv": Parts(
        {"row": "rows"}, "float sum = 0;", "starts[row]", "starts[row + 1]", "sum += values[j] * x[columns[j]];",
        "y[row] = sum;", {"values[j]": ("values + starts[row]", "1"), "columns[j]": ("columns + starts[row]", "1")},
    ),
    "transpose": Parts({"x": "width", "y": "height"}, after="out[x * height + y] = in[y * width + x];"),
    "particles": Parts({"i": "n"}, after="p[i].x += p[i].vx * dt; p[i].y += p[i].vy * dt;"),
    "saxpy": Parts({"i": "n"}, after="y[i] = alpha * x[i] + y[i];"),
    "lookup": Parts({"i": "n"}, after="unsigned word = words[i]; out[i] = table[word & 255] ^ table[word >> 24];"),
}  # fmt: skip


def cooperating_loop(counter, start, stop, step, turn, work):
    """`turn` gives the counter's value from a number that goes from 0 to `turns`."""
    first, goes_on, (turns, value) = f"{counter} = {start}", f"{counter.split()[-1]} < {stop}", turn
    plain = f"for ({first}; {goes_on}; {step}) {{ {work} }}"
    return {
        "plain": plain,
        "countdown": f"for (int left = {turns}; left > 0; left--) {{ int turn = {turns} - left; "
        f"{counter} = {value}; {work} }}",
        "!=": plain.replace(" < ", " != ", 1),
        "do": f"{{ {first}; do {{ {work} {step}; }} while ({goes_on}); }}",
        "endless": f"{{ {first}; for (;;) {{ if (!({goes_on})) break; {work} {step}; }} }}",
        "unrolled": f"for ({first}; {goes_on}; {step}) {{ {{ {work} }} {step}; if ({goes_on}) {{ {work} }} }}",
    }


def conflicted():
    def body(spelling, load="in[(y + r) * n + x]", store="out[(y + r) * n + x]", then=("", ""), ids=("", "")):
        works = (f"tile[threadIdx.y + r][threadIdx.x] = {load};", f"{store} = tile[threadIdx.x][threadIdx.y + r];")
        first, second = (
            cooperating_loop("int r", 0, 32, "r += 8", (4, "8 * turn"), f"if (x < n && y + r < n) {work} {last}")
            for work, last in zip(works, then, strict=True)
        )
        return (
            f"int x = bx * 32 + threadIdx.x, y = by * 32 + threadIdx.y; {ids[0]} {first[spelling]} __syncthreads();"
            f"x = by * 32 + threadIdx.x, y = bx * 32 + threadIdx.y; {ids[1]} {second[spelling]}"
        )

    start = "__shared__ float tile[32][32]; const int by = blockIdx.y; const int bx = blockIdx.x;"
    for spelling in cooperating_loop("r", "", "", "", ("", ""), ""):
        yield spelling, start + body(spelling)
    pointers = ("const float* p = in + y * n + x;", "float* q = out + y * n + x;")
    yield "pointers", start + body("plain", "*p", "*q", ("p += 8 * n;", "q += 8 * n;"), pointers)
    tiles = "for (int bx = blockIdx.x; bx * 32 < n; bx += gridDim.x)"
    yield "grid stride", f"{start.rpartition('const')[0]} {tiles} {{ {body('plain')} __syncthreads(); }}"


def block_sum():
    def body(spelling, add="if (at < blockDim.x) partial[at] += partial[at + step];"):
        work, turn = f"unsigned at = 2 * step * t; {add} __syncthreads();", ("(31 - __clz(blockDim.x))", "1u << turn")
        loop = cooperating_loop("unsigned step", 1, "blockDim.x", "step *= 2", turn, work)[spelling]
        return (
            "unsigned t = threadIdx.x, i = b * blockDim.x + t; partial[t] = i < n ? in[i] : 0.0f; __syncthreads();"
            f"{loop} if (t == 0) out[b] = partial[0];"
        )

    shared, own = "__shared__ float partial[256];", "const unsigned b = blockIdx.x;"
    for spelling in cooperating_loop("step", "", "", "", ("", ""), ""):
        yield spelling, shared + own + body(spelling)
    yield "pointers", shared + own + body("plain", "float* p = partial + at; if (at < blockDim.x) *p += p[step];")
    blocks = "for (unsigned b = blockIdx.x; b * blockDim.x < n; b += gridDim.x)"
    yield "grid stride", f"{shared} {blocks} {{ {body('plain')} __syncthreads(); }}"


# Their guards stand inside their loops as they are.
COOPERATING = {"conflicted": conflicted, "block_sum": block_sum}


def optimized(name, body, allow):
    case = BY_NAME[name]
    head = re.match(r".*?__global__[^{]*", case.path.read_text(), re.DOTALL)[0]
    file = read_cuda(Path("kernel.cu"), f"{head}{{\n{body}\n}}\n".encode())
    return optimize(file, allow=allow, **case.options(case.full)).kernels[0]


def behind(report, plain):
    return min(report.after.seconds / plain.after.seconds, plain.predicted_speedup / report.predicted_speedup)


def main(names):
    short = 0
    for name, allow in product(names or (*KERNELS, *COOPERATING), ((), ("launch",))):
        bodies = COOPERATING[name]() if name in COOPERATING else spellings(KERNELS[name])
        reports = {spelling: optimized(name, body, allow) for spelling, body in bodies}
        withheld = [f"{spelling}: {reason}" for spelling, report in reports.items() for reason in report.rejected]
        plain = reports.pop("plain")
        ratios = {spelling: behind(report, plain) for spelling, report in reports.items()}
        short += len(withheld) + sum(ratio > 1.1 for ratio in ratios.values())
        said = ", ".join(f"{spelling} {ratio:.2f}" for spelling, ratio in ratios.items())
        line = f"{name:14}{','.join(allow) or 'default':8}gains {plain.predicted_speedup:5.2f}x; behind by: {said}"
        print(line, *withheld, sep="\n  withheld, ", flush=True)
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
