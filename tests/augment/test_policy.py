import json
import re
from itertools import product

import numpy as np
import pytest
import torch
from torchvision.transforms import AutoAugment, AutoAugmentPolicy

from regbench.augment.operations import OPERATIONS
from regbench.augment.policy import Policy, Step, read_policy, write_policy
from regbench.errors import BadInput
from tests.augment.support import copies, pictures

POLICY = Policy([[Step("Rotate", 0.7, 9), Step("Invert", 0.1, None)], [Step("TranslateX", 1.0, 3)]])


def document(*steps):
    return json.dumps({"format": 1, "sub_policies": [list(steps)]})


@pytest.mark.parametrize("published", AutoAugmentPolicy)
def test_the_published_policies_are_torchvisions(published):
    assert read_policy("policy", published.value).sub_policies == AutoAugment(published).policies


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_survives_its_file_and_an_editor(tmp_path, encoding):
    path = tmp_path / "policy.json"
    write_policy(path, POLICY)
    path.write_text(path.read_text().replace("Rotate", "rotate").replace("9]", "9.0]"), encoding, newline="\r\n")
    assert read_policy("policy", str(path)).sub_policies == POLICY.sub_policies
    assert read_policy("policy", str(tmp_path)).sub_policies == POLICY.sub_policies


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        (document(["Rotate", 0.5, 1])[:-5], "not JSON"),
        ("[" * 100_000, "not JSON"),
        (" " * 2**21, "limit of 1 MB"),
        ("[]", 'needs a "format"'),
        ('{"format": 2, "sub_policies": []}', "format is 2"),
        ('{"format": 1, "sub_policies": []}', "at least one"),
        (document(), "1 to 16 steps"),
        (document(["Rotate", 0.5]), "[operation, probability, magnitude]"),
        (document(["Invert", 1, None], ["Rotat", 0.5, 1]), "Step 2 of sub-policy 1 has the unknown operation 'Rotat'"),
        (document(["Rotate", 50, 1]), "probability 50"),
        (document(["Rotate", float("nan"), 1]), "probability NaN"),
        (document(["Rotate", 0.5, 10]), "magnitude 10"),
        (document(["Rotate", 0.5, 1.5]), "magnitude 1.5"),
        (document(["Rotate", 0.5, None]), "magnitude null"),
    ],
    ids=lambda value: value[:30],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "p.json").write_text(content)
    with pytest.raises(BadInput, match=rf"^key=.*p\.json .*{re.escape(cause)}"):
        read_policy("key", str(tmp_path / "p.json"))


def test_an_unknown_name_is_refused_with_the_choices():
    with pytest.raises(BadInput, match=r"key=cifar100 .*cifar10, imagenet, svhn"):
        read_policy("key", "cifar100")


def test_a_sub_policy_is_drawn_and_then_each_of_its_steps():
    image = pictures(1)
    policy = Policy([[Step("Invert", 0.8, None), Step("Posterize", 0.5, 9)], [Step("Invert", 0.0, None)]])
    results = policy.apply(copies(image, 4000), np.random.default_rng(0))
    for expected, share in [(image, 0.55), (~image, 0.2), (~image & 240, 0.2), (image & 240, 0.05)]:
        assert torch.eq(results, expected).flatten(1).all(1).float().mean() == pytest.approx(share, abs=0.025)


def test_a_policy_in_words():
    assert POLICY.in_words((3, 28, 32)) == [
        "rotate by ±30° (70% of the time), then invert (10% of the time)",
        "shift sideways by ±4 px (100% of the time)",
    ]


@pytest.mark.parametrize("channels", [1, 3])
def test_the_words_leave_out_exactly_the_steps_that_do_nothing(channels):
    images = pictures(3, channels, 18, 40)
    images[0, :, 0, 0] = 255
    for operation, magnitude in product(OPERATIONS, range(3)):
        policy = Policy([[Step(operation, 1.0, magnitude)]])
        unchanged = torch.equal(policy.apply(images, np.random.default_rng(0)), images)
        assert unchanged == (policy.in_words(images.shape[1:]) == ["do nothing"]), (operation, magnitude)
