from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.search import SearchConfig
from viewsmith.search.space import SearchSpace


def test_thesis_space_has_the_ranges_of_table_3_1():
    factor_ranges = dict.fromkeys(["Color", "Contrast", "Sharpness", "Brightness"], (0.1, 1.9))
    unit_ranges = dict.fromkeys(["HorizontalFlip", "VerticalFlip", "Solarize"], (0, 1))
    affine_ranges = {"ShearX": (0, 0.3), "ShearY": (0, 0.3), "TranslateX": (0, 14), "TranslateY": (0, 14)}
    space = SearchSpace.from_config(SearchConfig(space="thesis", sampling="fixed"), Constraints())
    assert space.ranges == factor_ranges | unit_ranges | affine_ranges | {"Rotate": (-30, 30)}
