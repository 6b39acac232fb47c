"""Sizes in bytes, as the worker and pallint both write them."""


def size_text(size: int) -> str:
    for name, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.2f}".rstrip("0").rstrip(".") + f" {name}"
    return f"{size} bytes"
