"""The examples that need no input, and check their own results."""

import re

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


def test_both_poisson_solvers_reach_the_exact_solution_in_a_few_steps() -> None:
    result = run("poisson")
    assert result.returncode == 0, result.stdout + result.stderr
    rows = re.findall(r"(\d+) steps, largest error (\S+),", result.stdout)
    assert len(rows) == 2
    assert rows[0][0] == rows[1][0]
    assert all(int(steps) < 15 and float(error) < 1e-9 for steps, error in rows)
    assert "2 compiles" in result.stdout
    assert "speed-up" in result.stdout


def test_the_fit_finds_the_peaks_of_the_spectrum() -> None:
    result = run("spectrum")
    assert result.returncode == 0, result.stdout + result.stderr
    found = [float(word) for line in result.stdout.splitlines()[1:5] for word in line.split()]
    assert found == pytest.approx([1, 2, 0.3, 0.6, 3, 0.5, 1.5, 6, 0.8, 0.4, 8, 0.2], abs=0.005)
    assert "1 compile" in result.stdout
    assert "speed-up" in result.stdout


def test_one_program_serves_the_model_that_another_saved() -> None:
    result = run("serve", "my model")
    assert result.returncode == 0, result.stderr
    assert "8 special plans and a general one" in result.stdout
    assert float(result.stdout.split()[-1]) > 0.95
