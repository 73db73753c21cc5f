"""The library's attention reference, on one block of queries at a time.

All at once it keeps several matrices of scores, which is over 20 GB for 32,768 tokens. Queries are
independent, and its `cp_offset` says where a block of them starts.
"""

import inspect
from functools import wraps

import torch

#: A multiple of the 128 queries in each column of the softmax statistics.
QUERIES = 1024


def in_blocks(reference):
    @wraps(reference)
    def blockwise(*args, **kwargs):
        call = inspect.signature(reference).bind(*args, **kwargs)
        call.apply_defaults()
        given = call.arguments
        offset, axis = given["cp_offset"], 1 if given["tp_q"] else 2
        if given["q"].shape[axis] <= QUERIES or given["bound_min"] is not None:
            return reference(**given)
        strided = offset is not None and given["cp_strided_q_slicing"]
        first = 0 if offset is None else int(offset.item())
        step = QUERIES * (given["global_cp_deg"] if strided else 1)
        parts = []
        for index, queries in enumerate(given["q"].split(QUERIES, axis)):
            block = {"q": queries, "cp_offset": torch.tensor(first + index * step)}
            parts.append(reference(**given | block | {"cp_strided_q_slicing": strided}))
        axis = 2 if given["tp_out"] else 1
        if not given["cache_softmax"]:
            return torch.cat(parts, axis)
        outputs, *statistics = zip(*parts, strict=True)
        return torch.cat(outputs, axis), *(torch.cat(each, 2) for each in statistics)

    return blockwise
