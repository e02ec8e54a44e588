"""The papers' equations, against values worked out with scalar arithmetic."""

import math

import pytest
import torch

from hypclf._nn.heads import GroupedHead, ProjectingHead
from hypclf._nn.losses import (
    ClassSets,
    CrossEntropy,
    DistanceWeightedLoss,
    GroupedLoss,
    MarginLoss,
    MultiLabel,
    OneClass,
    SummedGroupedLoss,
)

ONES = torch.ones(3)
# Under a softmax these are 1/8, 2/8 and 5/8; under a sigmoid, 1/2, 2/3 and 5/6.
LOGITS = torch.tensor([[1.0, 2.0, 5.0]]).log()
LABEL_POINTS = torch.tensor([[0.0, 0.0], [-0.5, 0.0], [0.8, 0.0]])
# Along a diameter, x is ln((1 + x) / (1 - x)) from the origin, so 0.5 is ln 3 from it.
OUTPUTS = {"logits": LOGITS, "points": torch.tensor([[0.5, 0.0]])}
SECOND = OneClass(torch.tensor([1]))
FIRST_TWO = MultiLabel(torch.tensor([[1.0, 1.0, 0.0]]))
BINARY = (math.log(2) + math.log(3 / 2) + math.log(6)) / 3


def test_eq_5_is_the_negative_log_probability():
    assert CrossEntropy(ONES)(OUTPUTS, SECOND).item() == pytest.approx(math.log(4))
    assert CrossEntropy(ONES)(OUTPUTS, FIRST_TWO).item() == pytest.approx(BINARY)


def test_positive_weights_scale_only_the_positive_cases():
    loss = CrossEntropy(torch.tensor([3.0, 1.0, 7.0]))(OUTPUTS, FIRST_TWO)
    assert loss.item() == pytest.approx(BINARY + 2 * math.log(2) / 3)


@pytest.mark.parametrize(
    ("hyperbolic", "to_first", "to_second"),
    [(True, math.log(3), 2 * math.log(3)), (False, 0.5, 1.0)],
)
def test_eq_7_weights_by_the_distance_to_the_label(hyperbolic, to_first, to_second):
    loss = DistanceWeightedLoss(ONES, LABEL_POINTS, hyperbolic=hyperbolic)
    no_label = (math.log(2) + math.log(3) + math.log(6)) / 3
    for targets, expected in [
        (SECOND, to_second * math.log(4)),
        (FIRST_TWO, (to_first + to_second) / 2 * BINARY),
        (MultiLabel(torch.zeros(1, 3)), no_label),
    ]:
        assert loss(OUTPUTS, targets).item() == pytest.approx(expected, rel=1e-5)


def test_eq_7_pulls_the_text_toward_its_label():
    points = OUTPUTS["points"].clone().requires_grad_()
    loss = DistanceWeightedLoss(ONES, LABEL_POINTS, hyperbolic=True)
    loss({**OUTPUTS, "points": points}, SECOND).backward()
    slope = 2 / (1 - 0.5**2)  # of ln((1 + x) / (1 - x))
    assert points.grad.tolist() == [pytest.approx([slope * math.log(4), 0], rel=1e-4)]


@pytest.mark.parametrize(
    ("offset", "limit", "strength", "factors"),
    [
        (0, 9, 1, [3, 27]),
        (0, 9, 0, [1, 1]),
        (-math.log(9), 9, 1, [1, 3]),
        (0, math.log(4), 1, [3, 4]),
    ],
)
def test_margins_multiply_each_wrong_labels_odds(offset, limit, strength, factors):
    # The second label is ln 3 from the first, and ln 3 + ln 9 from the third.
    loss = MarginLoss(LABEL_POINTS.double(), 1, offset, limit)
    loss.strength.fill_(strength)
    expected = math.log((1 * factors[0] + 2 + 5 * factors[1]) / 2)
    assert loss(OUTPUTS, SECOND).item() == pytest.approx(expected, rel=1e-5)


def test_the_group_loss_counts_four_times():
    loss = GroupedLoss(ONES, torch.tensor([1, 1, 0]), group_weight=4, boosts=ONES)
    outputs = {**OUTPUTS, "group_logits": torch.tensor([[1.0, 3.0]]).log()}
    single = math.log(4) + 4 * math.log(4 / 3)
    several = BINARY + 4 * (math.log(2) + math.log(4 / 3)) / 2
    assert loss(outputs, SECOND).item() == pytest.approx(single)
    assert loss(outputs, FIRST_TWO).item() == pytest.approx(several)


def test_the_summed_loss_adds_up_the_mean_of_each_group():
    loss = SummedGroupedLoss(ONES, torch.tensor([1, 1, 0]), group_weight=0, boosts=ONES)
    outputs = {**OUTPUTS, "group_logits": torch.zeros(1, 2)}
    several = (math.log(2) + math.log(3 / 2)) / 2 + math.log(6)
    assert loss(outputs, FIRST_TWO).item() == pytest.approx(several)
    assert loss(outputs, SECOND).item() == pytest.approx(math.log(4))


def test_boosted_positives_leave_the_best_probability_true():
    logits = torch.tensor([[0.25]]).log().requires_grad_()  # one row in five
    loss = GroupedLoss(torch.ones(1), torch.tensor([0]), 0, boosts=torch.tensor([3.0]))
    outputs = {"logits": logits.expand(5, 1), "group_logits": torch.zeros(5, 1)}
    rows = loss(outputs, MultiLabel(torch.eye(5, 1)))
    rows.sum().backward()
    assert rows[0].item() == pytest.approx(3 * math.log(7 / 3))
    assert logits.grad.item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("shared_relu", [False, True])
def test_the_grouped_head_equals_one_network_for_each_label(shared_relu):
    groups = [1, 0, 1, 2, 0]
    common = {"n_features": 6, "n_labels": 5, "dropout": 0.0, "scaling": "none"}
    head = GroupedHead(groups=groups, skip=False, shared_relu=shared_relu, **common)
    x = torch.linspace(-2, 2, 18).view(3, 6)
    outputs = head(x)

    def apply(layers, index, inputs):
        return inputs @ layers.weight[index] + layers.bias[index]

    shared = head.shared(x).clamp(min=0 if shared_relu else -math.inf)
    hidden = head.group_hidden(shared).relu().split(64, dim=1)
    for label, group in enumerate(groups):
        own = apply(head.label_hidden, label, hidden[group]).relu()
        expected = apply(head.label_output, label, own)[:, 0]
        torch.testing.assert_close(outputs["logits"][:, label], expected)
        expected = apply(head.group_output, group, hidden[group])[:, 0]
        torch.testing.assert_close(outputs["group_logits"][:, group], expected)


@pytest.mark.parametrize("scale", [0.0, 1.0, 1e4])
def test_projections_stay_inside_the_ball_with_a_gradient(scale):
    head = ProjectingHead(
        n_components=4,
        hyperbolic=True,
        n_features=6,
        n_labels=3,
        dropout=0,
        scaling="none",
    )
    points = head(torch.full((1, 6), scale))["points"]
    points.sum().backward()
    assert points.norm() < 0.999
    assert 0 < head.projection.bias.grad.norm() < math.inf


def test_a_set_of_classes_has_the_probability_of_them_all():
    either = ClassSets(torch.tensor([[True, True, False]]))
    assert CrossEntropy(ONES)(OUTPUTS, either).item() == pytest.approx(math.log(8 / 3))
    margins = MarginLoss(LABEL_POINTS.double(), 1, 0, 9)
    assert margins(OUTPUTS, either).item() == pytest.approx(math.log(8 / 3))
    second = ClassSets(torch.tensor([[False, True, False]]))
    assert margins(OUTPUTS, second).item() == pytest.approx(
        margins(OUTPUTS, SECOND).item()
    )
