import torch

from tests.support.trials import build_default_trial


def test_the_key_depends_on_exactly_the_settings_that_affect_a_trial(make_context):
    def compute_key(settings):
        return build_default_trial(make_context(**settings)).key

    variants = [
        {},
        {"backbone": "thesis"},
        {"precision": "float32" if torch.cpu._is_avx512_bf16_supported() else "bfloat16"},
        {"pretrain": {"epochs": 2}},
        {"pretrain": {"epochs": 1, "optimizer": "thesis"}},
        {"pretrain": {"epochs": 1, "learning_rate": 0.1}},
        {"fitness": {"metric": "knn"}},
        {"fitness": {"split": "test"}},
        {"fitness": {"cross_validate_below": 0}},
    ]
    assert len(set(map(compute_key, variants))) == len(variants)
    assert compute_key({"finetune": {"epochs": 3}}) == compute_key({})
