import copy

import pytest
import torch
import torch.nn.functional as F

from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.experiments.policy_search.loss_landscape import build_loss_function, draw_random_direction
from viewsmith.models.backbones import build_backbone
from viewsmith.models.classifier import build_classifier


@pytest.fixture
def model():
    torch.manual_seed(0)
    classifier = build_classifier(build_backbone(BackboneSpec(name="tiny")), 3)
    return classifier.to(memory_format=torch.channels_last).eval()


def test_a_direction_is_filter_normalized_and_excludes_biases_and_batch_norm(model):
    direction = draw_random_direction(model, torch.Generator().manual_seed(0))
    weights_by_name = {
        f"{name}.weight": layer.weight
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear)
    }
    assert set(direction) == set(weights_by_name)
    for name, weights in weights_by_name.items():
        for filter_direction, filter_weights in zip(direction[name], weights, strict=True):
            assert filter_direction.norm().item() == pytest.approx(filter_weights.norm().item(), rel=1e-4)


def test_the_loss_function_matches_the_loss_of_a_perturbed_copy(model):
    generator = torch.Generator().manual_seed(0)
    alpha_direction, beta_direction = (draw_random_direction(model, generator) for _ in range(2))
    images, labels = torch.randn(10, 3, 16, 16), torch.arange(10) % 3
    batches = list(zip(images.split(7), labels.split(7), strict=True))
    compute_loss = build_loss_function(model, batches, alpha_direction, beta_direction)
    for alpha, beta in ((3, -2), (0, 0)):
        perturbed_model = copy.deepcopy(model)
        for name in alpha_direction:
            offset = alpha * alpha_direction[name] + beta * beta_direction[name]
            perturbed_model.get_parameter(name).data += offset
        expected = F.cross_entropy(perturbed_model(images), labels).item()
        assert compute_loss(alpha, beta) == pytest.approx(expected, rel=1e-4)
