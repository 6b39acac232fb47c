import os

# Read when jax or libtpu loads: no accelerator, and no query to a cloud metadata server.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
