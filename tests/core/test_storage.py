import pandas as pd
import pytest

from viewsmith.core.storage import read_table, write_table


@pytest.mark.parametrize("dataset_name", ["007", "NA", "None"])
def test_dataset_names_are_read_back_as_strings(dataset_name, tmp_path):
    write_table(pd.DataFrame({"dataset": [dataset_name], "fitness": [0.1 + 0.2]}), tmp_path / "table.csv")
    assert read_table(tmp_path / "table.csv").iloc[0].tolist() == [dataset_name, 0.1 + 0.2]
