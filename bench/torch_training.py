"""A training step in PyTorch: cross-entropy against the labels 0, 1, 2..., backward, and an Adam update.

The losses of the first three steps are what is compared. The timed steps then use a tiny learning rate. They
do the same work, but the one batch is never learnt; that would fill the state with slow subnormal numbers,
and sooner for the faster contender.
"""

import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from serving import Subject

COMPARED_RATE, TIMED_RATE = 1e-4, 1e-9
ADAMS: dict[str, dict[str, Any]] = {
    "plain": {"foreach": False},
    "foreach": {"foreach": True},
    "fused": {"fused": True},
    "compiled": {},
}


class Step:
    def __init__(self, model: Callable[..., Any], inputs: Sequence[Any], mode: str | None, adam: str) -> None:
        batch, *weights = inputs
        self.weights = [torch.nn.Parameter(w.clone()) for w in weights]
        self.optimizer = torch.optim.Adam(self.weights, COMPARED_RATE, **ADAMS[adam])
        labels = torch.arange(len(batch), device=batch.device) % 10

        def loss(*trained: torch.Tensor) -> torch.Tensor:
            return F.cross_entropy(model(batch, *trained), labels)

        self.loss = torch.compile(loss, mode=mode, fullgraph=True, dynamic=False) if mode else loss
        update = self.optimizer.step
        self.update = torch.compile(update, mode=mode, dynamic=False) if adam == "compiled" else update

    def __call__(self) -> torch.Tensor:
        self.optimizer.zero_grad()
        loss: torch.Tensor = self.loss(*self.weights)
        loss.backward()
        self.update()
        return loss


class Training(Subject):
    """Tries each form of Adam, and goes on with the fastest."""

    def __init__(self, model: Callable[..., Any], inputs: Sequence[Any], mode: str | None) -> None:
        self.steps = {adam: Step(model, inputs, mode, adam) for adam in ADAMS if mode or adam != "compiled"}
        self.adam = "plain"

    def first_call(self, folder: Path) -> float:
        """The seconds of the chosen form's first three steps, or of the first form's if those were more."""
        losses, seconds = {}, {}
        for adam, step in self.steps.items():
            start = time.perf_counter()
            losses[adam] = [step().item() for _ in range(3)]
            seconds[adam] = time.perf_counter() - start
            step.optimizer.param_groups[0]["lr"] = TIMED_RATE
            step()
        calls = max(1, int(0.03 / self.time_calls(1)))
        rounds = [
            {adam: Subject(step, []).time_calls(calls) for adam, step in self.steps.items()}
            for _ in range(7 if calls > 1 else 3)
        ]
        self.adam = min(self.steps, key=lambda adam: statistics.median(times[adam] for times in rounds))
        np.save(folder / "00.npy", np.array(losses[self.adam], np.float32))
        return max(seconds[self.adam], seconds["plain"])

    def time_calls(self, calls: int) -> float:
        return Subject(self.steps[self.adam], []).time_calls(calls)

    def memory(self) -> str:
        """The peak bytes of a step, beyond the weights and Adam's state, and the form of Adam."""
        step = self.steps[self.adam]
        step.optimizer.zero_grad()
        with torch.profiler.profile(profile_memory=True) as profile:
            step()
        assert profile.profiler and profile.profiler.kineto_results
        events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
        held = itertools.accumulate(event.nbytes() for event in events if event.name() == "[memory]")
        return f"{max(held)} {self.adam}"
