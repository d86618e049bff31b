import torch

from tests.support.trials import build_default_trial, train_trials
from viewsmith.core.trial import Subset
from viewsmith.data.prepared import PreparedData
from viewsmith.metrics import linear_cv
from viewsmith.training import split_loader


def test_streamed_images_give_the_outcomes_of_resident_images(make_context, monkeypatch):
    context = make_context(pretrain={"images": 96})
    scorings = context.factory.fitness_scoring, *map(context.factory.build_held_out_scoring, (0, 1))
    trials = [build_default_trial(context, scoring=scoring) for scoring in scorings]
    expected = train_trials(context, trials)
    monkeypatch.setattr(split_loader, "MAX_RESIDENT_BYTES_ON_CPU", 0)
    monkeypatch.setattr(linear_cv, "MAX_CACHED_IMAGE_COUNT", 0)
    monkeypatch.delattr(PreparedData, "read_split")
    assert train_trials(make_context(), trials) == expected


def test_batches_are_full_and_every_epoch_is_a_new_permutation(make_context):
    loader = make_context().trainer.get_loader("train")
    epochs = torch.cat(list(loader.iterate_shuffled_chunks(48, step_count=16, seed=0))).view(3, 256)
    assert torch.equal(epochs.sort().values, torch.arange(256).expand(3, -1))
    assert len(epochs.unique(dim=0)) == 3


def test_subsets_are_nested_and_depend_on_the_seed(make_context):
    loader = make_context().trainer.get_loader("train")

    def load_subset(seed=0, **fields):
        subset_loader = loader.select_subset(Subset(**fields), seed)
        images, labels = subset_loader.load_batch(torch.arange(len(subset_loader)))
        assert labels.equal(subset_loader.labels)
        return {(image.numpy().tobytes(), int(label)) for image, label in zip(images, labels, strict=True)}

    smallest_subset = load_subset(classes=(2, 7), per_class=3)
    assert smallest_subset < load_subset(per_class=3) < load_subset(per_class=9) < load_subset()
    assert sorted(label for _, label in smallest_subset) == [2, 2, 2, 7, 7, 7]
    assert load_subset(per_class=3) != load_subset(seed=1, per_class=3)
