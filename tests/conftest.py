import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    """So that a layer made without a seed does not depend on which tests ran before."""
    torch.manual_seed(0)
