"""The examples that need no input, and check their own results."""

import pytest

from support import run


def test_the_custom_back_end_agrees_with_the_plain_function() -> None:
    result = run("backend")
    assert result.returncode == 0, result.stderr
    assert "2 calls, 1 compile" in result.stdout


def test_quickstart_shows_the_graph_and_the_speed_up() -> None:
    result = run()
    assert result.returncode == 0, result.stderr
    for word in ["sin", "kernel", "speed-up"]:
        assert word in result.stdout


def test_the_fit_finds_the_pendulum() -> None:
    result = run("fit")
    assert result.returncode == 0, result.stdout + result.stderr
    found = [float(word) for word in result.stdout.splitlines()[-2].split()[2:]]
    assert found == pytest.approx([0.7, 0.3], abs=0.005)


def test_one_program_serves_the_model_that_another_saved() -> None:
    result = run("serve", "my model")
    assert result.returncode == 0, result.stderr
    assert "8 special plans and a general one" in result.stdout
    assert float(result.stdout.split()[-1]) > 0.95
