from unittest.mock import Mock

import pytest
import torch

from regbench.transfer import send


@pytest.mark.parametrize(("device", "waits"), [("cuda", False), ("mps", True)])
def test_a_copy_to_mps_is_waited_for(device, waits):
    send(values := Mock(), torch.device(device))
    values.to.assert_called_once_with(torch.device(device), non_blocking=not waits)
