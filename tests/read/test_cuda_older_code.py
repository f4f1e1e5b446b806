"""What nvcc takes or took, and clang does not."""

from read.cuda_sources import only_kernel, output, with_body

import warpwise


def test_texture_references(tmp_path):
    (path := tmp_path / "k.cu").write_text("""
        texture<float2> pairs;
        texture<uchar4, cudaTextureType2D, cudaReadModeNormalizedFloat> image;
        __global__ void k(float* out) {
            float4 colour = tex2D(image, 0.5f, threadIdx.x);
            out[threadIdx.x] = tex1Dfetch(pairs, threadIdx.x * 4).y + colour.w;
        }""")
    fetch, store = warpwise.audit(path, block=32, grid=1).kernels[0].sites
    assert (fetch.line, fetch.buffer, fetch.space, fetch.transactions) == (6, "pairs", "texture", 32)
    assert store.transactions == 4
    assert not warpwise.optimize(path).kernels[0].changed


def test_the_name_texture_is_free_in_other_files():
    assert output(only_kernel(with_body("texture t{n}; *out = t.x;", "struct texture { int x; };")).descriptor) == [5]


def test_a_special_register_with_one_percent_sign(tmp_path):
    lane = '__device__ int lane() { int at; asm("mov.u32 %0, %laneid;" : "=r"(at)); return at; }'
    (tmp_path / "lane.h").write_text(lane)
    for before in (lane, '#include "lane.h"'):
        kernel = only_kernel(with_body("out[lane()] = lane() + 1;", before), path=tmp_path / "k.cu")
        assert output(kernel.descriptor, threads=3) == [1, 2, 3]
