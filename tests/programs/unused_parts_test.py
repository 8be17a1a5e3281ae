"""A header-only program does not compile the parts of the engine that it never names."""

import subprocess

import pytest

from support import TESTS

BUILD = 'source .ci/common.sh && configure_programs && compile "examples/$0" && nm -C "$build/examples/$0"'


def symbols(example: str) -> str:
    return subprocess.check_output(["bash", "-c", BUILD, example], cwd=TESTS.parent, text=True)


@pytest.mark.parametrize("part", ["backward_pass", "graph_interpreter", "executor_engine", "step_trial"])
def test_the_quickstart_leaves_out(part: str) -> None:
    assert part in symbols("fit"), "the separately compiled core has every part, so this one was renamed"
    assert part not in symbols("quickstart"), "see 'Keeping builds short' in docs/development.md"
