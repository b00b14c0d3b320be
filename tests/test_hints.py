"""What editors and type checkers show."""

import pydoc

import pytest
from mypy import api

import padengine as pe
from helpers import ROOT


@pytest.mark.slow
def test_mypy_on_a_typed_sample(monkeypatch):
    monkeypatch.chdir(ROOT)
    shown, errors, status = api.run(["--follow-imports=silent", "tests/typed_sample.py"])
    assert status == 0, shown + errors


def test_help_opens_with_the_modes_and_keywords():
    opening = pydoc.plain(pydoc.render_doc(pe.numpy.pad))[:650]
    assert all(
        word in opening for word in ("symmetric", "median", "constant_values", "stat_length")
    )
