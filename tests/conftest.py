import json
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from support import public, simulated

import glmsplines as gs

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def data():
    return simulated()


@pytest.fixture
def titanic():
    return public("vcdExtra/Titanicp")


@pytest.fixture
def titanic_fit(titanic):
    return gs.glm("survived ~ sex * rcs(age, 4) + pclass", titanic, "binomial").fit()


@pytest.fixture
def logistic(data):
    return gs.glm("event ~ rcs(x, 4) + g + z", data, "binomial").fit()


@pytest.fixture(scope="session")
def r_values():
    return json.loads((Path(__file__).parent / "reference" / "extras.json").read_text())
