"""The microtiles' shuffle is one instruction."""

import re

import pytest

from helpers import run_isolated


def _one_shuffle():
    from numba import njit

    from padengine_cpu._native.machine import TRIPLE
    from padengine_cpu._native.machine.vectors import load_vector, shuffle, store_vector

    @njit("void(int64, int64, int64)")
    def step(data, picks, fill):
        store_vector(data, shuffle(load_vector(data), load_vector(picks), load_vector(fill)))

    (assembly,) = step.inspect_asm().values()
    body = assembly[: assembly.index(".Lfunc_end0")]
    wanted = r"tbl" if TRIPLE.startswith(("aarch64", "arm64")) else r"v?pshufb|vperm[it]2b"
    instructions = re.findall(r"^\t([a-z]\w+)", body, re.M)
    assert sum(bool(re.fullmatch(wanted, name)) for name in instructions) == 1, body
    assert len(instructions) < 16, body


@pytest.mark.timeout(900)  # It may be emulated.
def test_the_shuffle_is_one_instruction():
    run_isolated(_one_shuffle, is_warm=False, timeout=800)
