"""Sets up PyTorch's compiler for a contender. It imports lazily, so eager mode starts no slower."""

import sys

MODES = {"torch-eager": None, "torch-compile": "default", "torch-autotune": "max-autotune"}


def instruction_set() -> str:
    """Inductor's SIMD instruction set. Exits where Inductor would silently generate scalar code."""
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        sys.exit("Inductor would generate scalar code, so timing it would be unfair. Is libsleef preloaded?")
    return str(pick_vec_isa())


def freezes(mode: str | None) -> bool:
    return mode == "max-autotune"


def configure(mode: str | None) -> None:
    from torch._inductor import config

    config.freezing = freezes(mode)
    config.autotune_num_choices_displayed = 0
    config.max_autotune_report_choices_stats = False
