import os
import signal

from tests.releases import skip_without_triton

# Read when jax or libtpu loads: no accelerator, and no query to a cloud metadata server.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
# A shell's background job ignores Ctrl-C, and so would the children that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("triton"):
        skip_without_triton()
