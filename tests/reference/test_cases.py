import json
from pathlib import Path

import pytest
from check import agrees, comparisons

HERE = Path(__file__).parent
CASES = json.loads((HERE / "cases.json").read_text())
EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.mark.filterwarnings("ignore:Asked for")
@pytest.mark.parametrize("name", CASES)
def test_matches_r(name):
    spec = CASES[name]
    found = list(comparisons(spec, EXPECTED[name], [spec["area"], "curves"]))
    assert found
    assert [row for row in found if not agrees(*row[1:], spec.get("rtol", 1e-5))] == []
