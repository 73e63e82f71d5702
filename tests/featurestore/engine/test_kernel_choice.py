"""Kernels are timed once for each machine, whatever has happened to the file that remembers them."""

import pytest
import torch

from ambiguity_nlu.featurestore.engine import kernel_choice, kernel_timing, onednn

choose = kernel_choice.choose.__wrapped__


@pytest.fixture
def measured(monkeypatch):
    """The threads of each measuring. Packed weights win on few rows, and torch's own product on many."""
    calls = []

    def measure(dtype):
        calls.append(torch.get_num_threads())
        timings = {name: [2.0] * 5 for name in kernel_timing.names(dtype)}
        return timings | {"torch": [3, 3, 3, 3, 1], "packed": [1, 1, 1, 1, 2], "relu fused": [1] * 5}

    monkeypatch.setattr(kernel_timing, "measure", measure)
    return calls


def test_the_choice_follows_the_timings_and_is_remembered(measured, monkeypatch):
    choices = choose(torch.float32, 1)
    few, many = (kernel_choice.for_rows(choices, rows) for rows in (100, 5000))
    assert (few.library, few.saving, many.library, many.saving) == ("onednn", 0.5, "torch", -0.5)
    assert [few.way("relu", "packed"), few.way("relu", "torch"), few.way("silu", "packed")] == [
        "fused",
        "after",
        "after",
    ]
    assert choose(torch.float32, 1) == choices and len(measured) == 1
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "SSE41")
    choose(torch.float32, 1)
    assert len(measured) == 2


@pytest.mark.parametrize("damage", [b"", b"\xff{", b"[]", b'{"seconds": {"torch": 1}}', b'{"seconds": null}'])
def test_a_damaged_file_is_replaced(measured, tmp_path, damage):
    choices = choose(torch.float32, 1)
    (path,) = (tmp_path / "cache" / "kernels").iterdir()
    path.write_bytes(damage)
    assert choose(torch.float32, 1) == choose(torch.float32, 1) == choices
    assert len(measured) == 2 and list(path.parent.iterdir()) == [path]


def test_a_folder_that_cannot_be_written_costs_only_the_measuring(measured, tmp_path):
    (tmp_path / "cache").write_text("a file in its place")
    assert choose(torch.float32, 1) == choose(torch.float32, 1) and len(measured) == 2


def test_a_busy_machine_is_timed_on_one_thread(measured, monkeypatch):
    undisturbed, usual = kernel_timing.measure, torch.get_num_threads()

    def measure(dtype):
        if torch.get_num_threads() > 1:
            raise kernel_timing.Disturbed
        return undisturbed(dtype)

    monkeypatch.setattr(kernel_timing, "measure", measure)
    torch.set_num_threads(2)
    try:
        choose(torch.float32, 2)
        assert measured == [1] and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(usual)


@pytest.mark.skipif(not onednn.supports(torch.float32), reason="this build of torch has no oneDNN")
def test_every_way_is_timed_unless_its_result_is_wrong(monkeypatch):
    monkeypatch.setattr(kernel_timing, "NARROW", 24)
    monkeypatch.setattr(kernel_timing, "WIDE", 67)
    monkeypatch.setattr(kernel_timing, "QUIET_SHARE", 0)
    monkeypatch.setitem(onednn.FUSED, "silu", onednn.FUSED["relu"])
    timings = kernel_timing.measure(torch.float32)
    assert [name for name, seconds in timings.items() if torch.inf in seconds] == ["silu fused"]
