"""libcst's parser, made to share its nodes for white space.

They are over half of a tree, and few of them differ. The native parser looks each class up in the
`libcst` module by name, so a cache can stand in for the class while it runs. That saves a quarter
of the parse. In return, white space and the dots of attributes have no position or parent.
"""

import threading
from functools import lru_cache

import libcst as cst

_SHARED = "SimpleWhitespace ParenthesizedWhitespace TrailingWhitespace EmptyLine Newline Dot"
_CLASSES = {name: getattr(cst, name) for name in _SHARED.split()}
_CACHES = {name: lru_cache(maxsize=256)(kind) for name, kind in _CLASSES.items()}
_IN_USE = threading.Lock()


def parse_module(text: str) -> cst.Module:
    with _IN_USE:
        vars(cst).update(_CACHES)
        try:
            return cst.parse_module(text)
        finally:
            vars(cst).update(_CLASSES)
