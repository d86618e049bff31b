import json
from operator import attrgetter

import pytest
import yaml

from viewsmith.configuration.cells import list_cells, list_search_runs
from viewsmith.configuration.config import Config
from viewsmith.configuration.loading import load_config, parse_overrides
from viewsmith.configuration.reference import format_option_reference
from viewsmith.core.errors import UserError
from viewsmith.experiments.policy_search.seeds import FIRST_SEED_BY_STAGE, list_fresh_seeds

BASE_CONFIG = "datasets: [{name: sample}]\n"


@pytest.fixture
def load_texts(tmp_path):
    def load_texts(*texts):
        paths = [tmp_path / f"{index}.yaml" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        return load_config(paths)

    return load_texts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("serach: {}", 'unknown key "serach" (did you mean "search"?)'),
        ("search: {populaton: 4}", 'search: unknown key "populaton" (did you mean "population"?)'),
        ("methods: [BYOL]", 'methods[0]: "BYOL" is unknown (did you mean "byol"?)'),
        ("methods: byol", "methods: needs a list"),
        ("methods: []", "methods: needs at least one entry"),
        ("backbone: vit", "valid: tiny, thesis"),
        ("seeds: [1, 1]", "seeds: 1 is listed twice"),
        ("batch_sizes: [1]", "batch_sizes[0]"),
        ("pretrain: {epochs: 0}", "pretrain.epochs"),
        ("pretrain: {epochs: yes}", "pretrain.epochs: needs a number"),
        ("pretrain: {epochs: null}", "needs `epochs` or `images`"),
        ("pretrain: {epochs: 1, images: 5}", "both pretrain.epochs and pretrain.images"),
        ("vtss: {pretext: {epochs: 1, images: 5}}", "both vtss.pretext.epochs and vtss.pretext.images"),
        ("pretrain: 10", "pretrain: needs keys and values"),
        ("fitness: {split: train}", "fitness.split"),
        ("confirm: {seeds: 1}", "confirm.seeds"),
        ("landscape: {steps: 1}", "landscape.steps"),
        ("name: ../elsewhere", "name: "),
        ("search: {strategies: [ga_joint], population: 4}", "search.population is 4"),
        ("datasets: [{name: cifar-10}]", 'did you mean "cifar10"?'),
        ("datasets: [{name: svhn}, {name: svhn}]", "svhn is listed twice"),
        ("seeds: [0]\nseeds: [1]", 'the key "seeds" is listed twice'),
        ("constraints: {forbid: [hue]}", 'did you mean "Hue"?'),
        ("constraints: {pin: {Flip: 0.5}}", '"Flip" is unknown'),
        ("constraints: {pin: {Hue: 0.9}}", "Hue must lie between 0 and 0.5"),
        ("constraints: {pin: {Rotate90: yes}}", "constraints.pin.Rotate90: needs a number"),
        ("constraints: {forbid: [Hue], pin: {Hue: 0.1}}", "Hue is listed twice"),
        ("constraints: {ranges: {Rotate: [10, 0]}}", "[lowest, highest]"),
        ("{constraints: {pin: {Hue: 0.1}}, search: {space: thesis, policy_length: 1}}", "between 2 and 13"),
        ("search: {budget: {hours: 1, trials: 5}}", "both search.budget.trials and search.budget.hours"),
        ("constraints: {ranges: {Color: [0.5, 1]}}", "on both sides of 1"),
        ("explain: {knockout_seeds: 1}", "at least 2"),
        ("cluster: {minutes: '1:30'}", "1:30 may mean hours:minutes or minutes:seconds"),
        ("search: {budget: {hours: 90min}}", "search.budget.hours: needs a number such as 0.5"),
        ("pretrain: {images: 100.000}", "100.000 is ambiguous"),
        ("pretrain:\n  images: 100,000", "such as 100000"),
        ("pretrain: {epochs: 2.5}", "pretrain.epochs: needs a number without a fraction"),
        ("pretrain: {epochs: true}", "pretrain.epochs: needs a number"),
        ("pretrain: {images: 1e12}", "pretrain.images: Input should be less than or equal to"),
        ("retrain: {seeds: 3000000}", "retrain.seeds: Input should be less than or equal to 1000"),
        ("confirm: {seeds: 1e9}", "confirm.seeds: Input should be less than or equal to 1000"),
        ("datasets: [{name: a, path: a}, {name: A, path: b}]", '"a" and "A" differ only in case'),
        ("seeds: [0]\nname:\xa0mine\nmethods: [byol]", "has a no-break space"),
        ("seeds: [0", "Cannot read the config"),
        ("", "must hold keys and values"),
    ],
)
def test_an_invalid_config_names_the_key_and_the_cause(load_texts, text, message):
    with pytest.raises(UserError) as error:
        load_texts(BASE_CONFIG, text)
    assert message in str(error.value)


NUMBER_LIKE_TEXTS = ["012345", "1.10", "no", "true", "2024-01-05", "1e5", "0x1F", "1_000"]


@pytest.mark.parametrize("text", NUMBER_LIKE_TEXTS)
def test_text_fields_stay_as_typed_and_survive_recording(load_texts, text):
    dataset = f"{{name: {text}, path: {text}, labels: {text}, columns: {{label: {text}}}}}"
    config = load_texts(
        f"name: {text}\ndatasets: [{dataset}]\ncluster: {{account: {text}, partition: {text}}}"
    )
    assert {
        *attrgetter("name", "cluster.account", "cluster.partition")(config),
        *attrgetter("name", "path", "labels", "columns.label")(config.datasets[0]),
    } == {text}
    assert load_texts(yaml.safe_dump(config.model_dump(mode="json"))) == config
    arguments = [f"name={text}", f"datasets=[{dataset}]", f"cluster={{account: {text}, partition: {text}}}"]
    assert load_config([], parse_overrides(arguments)) == config


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        ("retrain: {epochs: [010, 050]}", "retrain.epochs", (10, 50)),
        ("seeds: [08, 010]", "seeds", (8, 10)),
        ("pretrain: {images: 1e5}", "pretrain.images", 100_000),
        ("pretrain: {images: 2.5E+5}", "pretrain.images", 250_000),
        ("pretrain: {images: 100_000}", "pretrain.images", 100_000),
        ("pretrain: {learning_rate: 1e-3}", "pretrain.learning_rate", 0.001),
        ("constraints: {ranges: {Rotate: [0, 010]}}", "constraints.ranges", {"Rotate": (0, 10)}),
        ("search:\n  budget:\n    hours: 1:30", "search.budget.hours", 1.5),
        ("search: {budget: {hours: 0:45:00}}", "search.budget.hours", 0.75),
        ("cluster:\n  minutes: 4:00:00", "cluster.minutes", 240),
        ("cluster: {minutes: 2-00:00:00}", "cluster.minutes", 2880),
        ("cluster: {minutes: 1e2}", "cluster.minutes", 100),
        ("%YAML 1.1\n---\nfinetune: {epochs: 010}", "finetune.epochs", 10),
        ("confirm: &a {seeds: 7}\nselect: {<<: *a, top: 1}", "select.seeds", 7),
    ],
)
def test_numbers_and_durations_have_their_decimal_value(load_texts, text, key, expected):
    assert attrgetter(key)(load_texts(BASE_CONFIG, text)) == expected


def test_a_decomposed_name_is_normalized(load_texts):
    assert load_texts(BASE_CONFIG, "name: cafe\u0301").name == "caf\u00e9"


def test_every_integer_has_an_upper_bound():
    integers = []
    schema = json.dumps(Config.model_json_schema())
    json.loads(
        schema, object_hook=lambda node: integers.append(node) if node.get("type") == "integer" else node
    )
    assert len(integers) > 40
    assert [node for node in integers if not {"maximum", "enum"} & set(node)] == []


def test_later_files_merge_mappings_and_replace_lists(load_texts):
    config = load_texts(
        BASE_CONFIG + "seeds: [0, 1]\nsearch: {population: 4}", "seeds: [7]\nsearch: {generations: 2}"
    )
    assert (config.seeds, config.search.population, config.search.generations) == ((7,), 4, 2)


def test_the_length_that_was_set_last_wins(load_texts):
    epochs, images = "pretrain: {epochs: 3}", "pretrain: {images: 500}"
    assert load_texts(BASE_CONFIG, epochs, images).pretrain.model_dump(include={"epochs", "images"}) == {
        "epochs": None,
        "images": 500,
    }
    assert load_texts(BASE_CONFIG, epochs, images, epochs).pretrain.model_dump(
        include={"epochs", "images"}
    ) == {
        "epochs": 3,
        "images": None,
    }


def test_the_budget_that_was_set_last_wins(load_texts):
    budget = load_texts(
        BASE_CONFIG, "search: {budget: {trials: 5}}", "search: {budget: {hours: 1}}"
    ).search.budget
    assert (budget.trials, budget.hours) == (None, 1)


def test_a_file_saved_on_windows_reads_the_same(load_texts):
    text = BASE_CONFIG + "pretrain:\n  learning_rate: 1e-3\n"
    assert load_texts("\ufeff" + text.replace("\n", "\r\n")) == load_texts(text)


def test_a_resolved_config_survives_a_round_trip(load_texts):
    config = load_texts(BASE_CONFIG + "pretrain: {images: 500}")
    assert Config.parse(config.model_dump(mode="json"), "it") == config


def test_the_default_grid_equals_the_thesis_grid(request):
    config, default_config = (
        load_config([request.config.rootpath / f"config/{name}.yaml"]) for name in ("thesis", "config")
    )
    assert list_cells(default_config) == list_cells(config)
    assert len(list_cells(config)) == 16
    single_method_searches = [search for search in list_search_runs(config) if search.strategy == "ga"]
    assert (
        len(single_method_searches) * config.search.population * config.search.generations == 7200
    )  # section 4.1
    assert len(list_search_runs(config)) - len(single_method_searches) == 2 * 2 * 3


def test_no_two_stages_share_a_seed(load_texts):
    config = load_texts(BASE_CONFIG + "seeds: [0, 1000000, 2000001]")
    seeds = [
        *config.seeds,
        *(seed for stage in FIRST_SEED_BY_STAGE for seed in list_fresh_seeds(config, stage)),
    ]
    assert len(set(seeds)) == 3 + 3 + 5 + 3 + 3 + 1


def test_the_option_reference_is_up_to_date(request):
    assert (request.config.rootpath / "docs/options.md").read_text() == format_option_reference(), (
        "run `make docs`"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 1_000_001, "larger than 1 MB"),
        (
            "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "50,000 values",
        ),
        ("a: &a {b: *a}", "50,000 values"),
    ],
    ids=["bytes", "aliases", "recursive"],
)
def test_a_config_beyond_its_limits_is_rejected(tmp_path, text, message):
    (tmp_path / "huge.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config([tmp_path / "huge.yaml"])
