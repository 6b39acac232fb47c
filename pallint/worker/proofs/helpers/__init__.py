"""What several proofs share."""

# After one of these, what the kernel computes is undefined.
STRAYING = ("invalid-device-id", "ref-index-out-of-range")
DISORDER = (*STRAYING, "data-race", "dma-unpaired", "mgpu-barrier", "mgpu-missing-wait")
MISPLACING = (*DISORDER, "grid-coverage", "output-block-revisited")
