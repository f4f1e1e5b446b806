"""Launchers, run on a fake runtime."""

from dataclasses import replace

from launcher.launching import DRIFT, LENGTHS, PAIRS, WEIGH, events, needs_gxx, optimized, source_file

from warpwise.ir import build
from warpwise.ir.exprs import BLOCK_DIMS, GRID_DIMS, Var
from warpwise.ir.interface import Interface
from warpwise.ir.operators import Operator
from warpwise.ir.types import I32, U32
from warpwise.write.launcher import Launcher, Version, beside_kernel
from warpwise.write.splice import splice

pytestmark = needs_gxx


def test_a_table_is_filled_before_the_launch_and_errors_come_back(tmp_path):
    main = """
        static Twins<float> in, taps, out;
        weigh<<<5, 64>>>(in.plain, taps.plain, out.plain, 300);
        returned(weigh_launch(5, 64, 0, in.plain, taps.plain, out.launched, 300));
        out.compare();
        returned(weigh_launch(5, 64, 0, in.plain, nullptr, out.launched, 300));
        returned(weigh_launch(0, 64, 0, in.plain, taps.plain, out.launched, 300));
    """
    found = events(optimized(WEIGH, passes=["constant"]).text, main, tmp_path)
    assert found == ["weigh", "copy", "weigh_fast", "returned-0", "same", "returned-1", "copy", "returned-9"]


def test_a_texture_outlives_its_kernel(tmp_path):
    main = """
        static Twins<float> in, out;
        pairs<<<5, 64>>>(in.plain, out.plain, 300);
        returned(pairs_launch(5, 64, 0, in.plain, out.launched, 300));
        out.compare();
    """
    found = events(optimized(PAIRS, passes=["texture"]).text, main, tmp_path)
    assert found == ["pairs", "texture", "pairs_fast", "wait", "destroy", "returned-0", "same"]


def test_the_original_runs_where_no_texture_can_be_made(tmp_path):
    main = """
        alignas(512) static float in[8000], out[4000];
        pairs_launch(5, 64, 0, in + 1, out, 300);
        pairs_launch(50, 64, 0, in, out, 3000);
        pairs_launch(5, 64, 0, in, out, 0);
        pairs_launch(5, 32, 0, in, out, 100);
    """
    assert events(optimized(PAIRS, passes=["texture"]).text, main, tmp_path) == ["pairs"] * 4


def test_only_the_fields_in_use_are_split(tmp_path):
    main = """
        static Twins<Body> bodies;
        drift<<<4, 64>>>(bodies.plain, 0.5f, 300);
        returned(drift_launch(4, 64, 0, bodies.launched, 0.5f, 300));
        bodies.compare();
        allocations_left = 1;
        returned(drift_launch(4, 64, 0, bodies.launched, 0.5f, 300));
    """
    kernels = ["drift_split_bodies_kernel", "drift_soa", "drift_merge_bodies_kernel"]
    found = events(optimized(DRIFT, passes=["soa"]).text, main, tmp_path)
    assert found[:-3] == ["drift", *["allocate"] * 4, *kernels, *["free"] * 4, "returned-0", "same"]
    assert found[-3:] == ["allocate", "free", "returned-2"]


def test_data_can_stay_split_while_the_launcher_does_not_split(tmp_path):
    main = """
        static Twins<Body> bodies;
        static float y[300]; static double mass[300]; static int kind[300]; static short age[300];
        drift_bodies_arrays arrays = {};
        arrays.position_1 = y, arrays.mass = mass, arrays.kind = kind, arrays.age = age;
        drift_split_bodies(bodies.launched, arrays, 300, 0);
        for (int step = 0; step < 2; step++) {
          drift_launch(5, 64, 0, bodies.plain, 0.5f, 300);
          drift_soa_launch(5, 64, 0, arrays, 0.5f, 300);
        }
        drift_merge_bodies(bodies.launched, arrays, 300, 0);
        bodies.compare();
        returned(drift_soa_launch(5, 32, 0, arrays, 0.5f, 300));
    """
    found = events(optimized(DRIFT, allow=["soa"]).text, main, tmp_path)
    assert found[1:] == [*["drift", "drift_soa"] * 2, "drift_merge_bodies_kernel", "same", "returned-1"]


def test_a_descriptors_launcher_takes_the_lengths_of_its_buffers(tmp_path):
    main = """
        static Twins<float4> points, out;
        lengths<<<2, 64>>>(points.plain, out.plain, 100, 231);
        lengths_launch(2, 64, 0, points.plain, out.launched, 100, 231);
        out.compare();
    """
    found = events(optimized(LENGTHS, "k.ir", args={}, passes=["soa"], to="cuda").text, main, tmp_path)
    assert "lengths_soa" in found and found[-1] == "same"


def test_a_reshaped_launch_is_worked_out_on_the_host(tmp_path):
    (source,) = source_file(PAIRS).kernels
    original, (n,) = source.descriptor, source.descriptor.scalars
    new = source_file(PAIRS.replace("int n", "int covered").replace("< n", "< covered")).kernels[0].descriptor
    covered = build.extreme(Operator.MIN, [n, build.cast(build.mul(GRID_DIMS[0], BLOCK_DIMS[0]), I32)])
    blocks, one = build.binary(Operator.DIV, build.add(build.cast(covered, U32), 127), 128), build.const(1, U32)
    interface = Interface((build.binary(Operator.GE, n, 0),), ((0, 8),), grid=(blocks, one, one), block=(128, 1, 1))
    version = Version(new, replace(interface, scalars=((Var(I32, "covered"), covered),)))
    edits = beside_kernel(PAIRS.encode(), source.placement, original, Launcher(version)).edits
    main = """
        static Twins<float> in, out;
        pairs<<<7, 32>>>(in.plain, out.plain, 300);
        pairs_launch(7, 32, 0, in.plain, out.launched, 300);
        out.compare();
        returned(pairs_launch(7, 32, 0, in.plain, out.launched, 0));
        pairs_launch(7, 32, 0, in.plain + 1, out.launched, 300);
        pairs_launch(7, 32, 0, in.plain, out.launched, -1);
        returned(pairs_launch(0, 32, 0, in.plain, out.launched, 300));
        last_error = cudaSuccess;
        returned(pairs_launch(7, dim3(64, 32), 0, in.plain, out.launched, 300));
    """
    found = events(splice(PAIRS.encode(), [], edits).decode(), main, tmp_path)
    assert found == ["pairs", "pairs_fast", "same", "returned-0", "pairs", "pairs", "returned-9", "returned-9"]
