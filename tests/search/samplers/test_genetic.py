from random import Random

from hypothesis import given
from hypothesis import strategies as st

from tests.support.simulated_searches import THESIS_OPTIONS
from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.search import SearchConfig
from viewsmith.core.policy import Operator
from viewsmith.search.samplers.genetic import compute_adaptive_rate, cross_genes, mutate_genes
from viewsmith.search.space import SearchSpace


def build_genes(numbers, parent_id):
    """The intensity records which parent a gene comes from."""
    return [Operator.model_construct(name=str(number), intensity=parent_id) for number in numbers]


def test_adaptive_rate_follows_equations_3_2_and_3_3():
    assert [compute_adaptive_rate(fitness, 84, 82, 1) for fitness in (84, 83.5, 82, 81)] == [0, 0.25, 1, 1]
    assert compute_adaptive_rate(81, 84, 82, 0.5) == compute_adaptive_rate(83, 83, 83, 0.5) == 0.5


def test_crossover_reproduces_the_example_of_goldberg_and_lingle():
    first_parent = build_genes([9, 8, 4, 5, 6, 7, 1, 3, 2, 10], parent_id=1)
    second_parent = build_genes([8, 7, 1, 2, 3, 10, 9, 5, 4, 6], parent_id=2)
    first_child = cross_genes(first_parent, second_parent, 3, 6)
    second_child = cross_genes(second_parent, first_parent, 3, 6)
    assert [int(gene.name) for gene in first_child] == [9, 8, 4, 2, 3, 10, 1, 6, 5, 7]
    assert [int(gene.name) for gene in second_child] == [8, 10, 1, 5, 6, 7, 9, 2, 4, 3]


@given(*[st.lists(st.integers(0, 7), min_size=3, unique=True)] * 2, st.integers(0, 1), st.integers(2, 3))
def test_crossover_repeats_no_operator_and_keeps_intensities(recipient_numbers, donor_numbers, start, end):
    recipient, donor = build_genes(recipient_numbers, parent_id=1), build_genes(donor_numbers, parent_id=2)
    child = cross_genes(recipient, donor, start, end)
    assert len({gene.name for gene in child}) == len(recipient)
    assert child[start:end] == donor[start:end]
    assert all(gene in recipient for gene in child[:start] + child[end:])


def test_mutation_steps_by_a_tenth_of_the_range_and_clips():
    space, random = SearchSpace.from_config(SearchConfig(**THESIS_OPTIONS), Constraints()), Random(0)
    intensities = {"Rotate": 28, "Color": 1, "TranslateX": 0}
    genes = [Operator(name=name, intensity=intensity) for name, intensity in intensities.items()]
    mutants = [gene for _ in range(50) for gene in mutate_genes(genes, 1, space, random)]
    actual = {name: {gene.intensity for gene in mutants if gene.name == name} for name in intensities}
    assert actual == {"Rotate": {22, 30}, "Color": {0.82, 1.18}, "TranslateX": {0, 1}}
    assert mutate_genes(genes, 0, space, random) == genes
