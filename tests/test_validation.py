"""The quick subset of `lighttune validate`."""

import pytest

from lighttune_benchmarks import validation
from lighttune_benchmarks.validation.check import Check
from lighttune_gym.phy import receiver


def test_the_quick_checks_pass_and_are_drawn(tmp_path, capsys):
    assert validation.validate(tmp_path, quick=True), capsys.readouterr().out
    assert {path.stem for path in tmp_path.glob("*.png")} == set(validation.GROUPS)


@pytest.mark.parametrize("measured", [2.0, float("nan")])
def test_a_miss_fails_the_validation(tmp_path, monkeypatch, measured):
    monkeypatch.setattr(validation, "GROUPS", {"one": lambda quick: [Check("a", "b", measured, 0, 1)]})
    assert not validation.validate(tmp_path, quick=True)


def test_a_deaf_receiver_misses_the_requirements(monkeypatch):
    monkeypatch.setattr(receiver, "_ESTIMATION_LOSS_LIN", 2.5)
    assert not next(validation.GROUPS["pdsch"](True)).passed
