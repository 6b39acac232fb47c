"""Real kernels of each backend give the results of their references."""

import numpy as np
import pytest

from pallint.worker.compat.names import installed_release
from tests.worker.data import kernels
from tests.worker.data.computing import computed

RECENT = pytest.mark.skipif(installed_release() < (0, 11), reason="it takes other arguments there")
TOLERANCES = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}


@pytest.mark.parametrize(
    "make",
    [
        kernels.matmul,
        kernels.double_buffered_copy,
        kernels.flash_attention,
        kernels.splash_attention,
        kernels.grouped_matmul,
        kernels.ragged_paged_attention,
        pytest.param(kernels.hopper_pipeline, marks=RECENT),
        pytest.param(kernels.hopper_matmul, marks=RECENT),
        pytest.param(kernels.blackwell_matmul, marks=RECENT),
    ],
)
def test_a_kernel_equals_its_reference(make):
    case = make()
    result = computed(case.function, *case.operands, target=case.target, chip=case.chip)
    expected = np.asarray(case.reference(*case.operands), np.float32)
    tolerance = TOLERANCES[result.dtype.name] * abs(expected).max()
    np.testing.assert_allclose(np.asarray(result, np.float32), expected, atol=tolerance)
