import jax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

HBM = pl.BlockSpec(memory_space=pl.ANY)


# pallint: trace f32[1024]
def reshape_a_ref(x):
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref.reshape(8, 128)[...]  # pallint: ignore[kernel-rejected]

    return pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), x.dtype))(x)


# pallint: trace f32[8,128]
def name_a_side_effect(x):
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...]

    params = pltpu.CompilerParams(has_side_effects="yes")  # pallint: ignore[kernel-rejected]
    return pl.pallas_call(kernel, x, compiler_params=params)(x)


# pallint: trace f32[8,128]
def read_too_soon(x):
    def kernel(x_ref, y_ref, tile, done):
        copy = pltpu.make_async_copy(x_ref, tile, done)
        copy.start()
        y_ref[...] = tile[...]  # pallint: ignore[dma-unpaired]
        copy.wait()

    scratch = [pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA]
    return pl.pallas_call(kernel, x, in_specs=[HBM], scratch_shapes=scratch)(x)


# pallint: trace f32[12,128]
def halve(x):
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...]

    spec = pl.BlockSpec((len(x) // 2, 128), lambda i: (i, 0))  # pallint: ignore[tpu-block-alignment]
    return pl.pallas_call(kernel, x, grid=(2,), in_specs=[spec], out_specs=spec)(x)
