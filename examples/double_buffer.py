import jax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def kernel(x_hbm, o_ref, slots, sems):
    def fetch(i):
        return pltpu.make_async_copy(x_hbm.at[i], slots.at[i % 2], sems.at[i % 2])

    step = pl.program_id(0)
    pl.when(step == 0)(lambda: fetch(0).start())
    pl.when(step + 1 < pl.num_programs(0))(lambda: fetch(step + 1).start())
    o_ref[...] = slots[step % 2]
    fetch(step).wait()


def copy(x):
    tile = x.shape[1:]
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(len(x),),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        out_specs=pl.BlockSpec((None, *tile), lambda i: (i, 0, 0)),
        scratch_shapes=[pltpu.VMEM((2, *tile), x.dtype), pltpu.SemaphoreType.DMA((2,))],
    )(x)
