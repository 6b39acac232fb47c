"""What several proofs share."""

# After one of these, what the kernel computes is undefined.
STRAYING = ("invalid-device-id", "ref-index-out-of-range")
DISORDER = (*STRAYING, "data-race", "dma-unpaired", "mgpu-barrier", "mgpu-missing-wait")
MISPLACING = (*DISORDER, "grid-coverage", "output-block-revisited")
# Behind a wait that hangs, these may be what the missing signal or copy leads to.
NEEDING_ORDER = (
    *("data-race", "dma-unpaired", "mgpu-barrier", "mgpu-missing-wait", "missing-commit-smem"),
    *("partial-check", "read-before-init", "unpromised-order", "unread-copy"),
)
# Causes of theirs that lie between a thread and its own operations.
OF_ONE_THREAD = ("exit-in-flight", "never-awaited", "queue-not-drained", "used-in-flight")
