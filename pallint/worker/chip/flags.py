"""Applies the flags that the program gives the chip's compiler."""

import os
import re

from ..compat import activity
from ..process.frames import stack
from ..protocol import ChipFacts
from ..vmem import XLA_FLAG


def as_configured(chip: ChipFacts) -> ChipFacts:
    """Returns it with the VMEM limit of `LIBTPU_INIT_ARGS`, or of the `jit` being lowered."""
    own = activity.compiler_options(stack()).get(XLA_FLAG)
    flags = f"{os.environ.get('LIBTPU_INIT_ARGS', '')} {XLA_FLAG}={own}"
    limits = re.findall(rf"{XLA_FLAG}=(\d+)", flags)
    return {**chip, "scoped_vmem": int(limits[-1]) * 2**10, "flags": limits[-1]} if limits else chip
