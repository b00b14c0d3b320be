"""torch tensors in, torch tensors out, on the active backend. Needs the `torch` extra."""

from padengine._extras import needs_extra

with needs_extra("torch"):
    from padengine.torch._collate import collate_fn
    from padengine.torch._convert import convert
    from padengine.torch._pad import Pad, pad
    from padengine.torch._tiles import map_tiles

__all__ = ["Pad", "collate_fn", "convert", "map_tiles", "pad"]
