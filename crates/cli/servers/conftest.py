"""Saves each architecture once."""

import sys
from functools import cache
from pathlib import Path

import models
import pytest
import torch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
# So that a parameter which nothing is loaded into holds NaN, and not whatever was in memory.
torch.use_deterministic_algorithms(True, warn_only=True)


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    @cache
    def save(architecture):
        models.save(architecture, folder := tmp_path_factory.mktemp(architecture))
        return folder

    return save


@pytest.fixture
def source(saved, architecture):
    return saved(architecture)
