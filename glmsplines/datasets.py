"""Data for the examples."""

import numpy as np
import pandas as pd
from scipy.special import expit

from glmsplines.arrays import Seed


def rand_health() -> pd.DataFrame:
    """Outpatient visits in the RAND Health Insurance Experiment: 20,190 person-years.

    The data are in the public domain. They are the extract of Cameron and Trivedi (2005),
    *Microeconometrics: Methods and Applications*, that statsmodels ships.

    Returns
    -------
    pandas.DataFrame
        ``visits`` to a doctor, an index of chronic ``disease``, self-rated ``health``, and whether
        the plan had an individual ``deductible``.
    """
    from statsmodels.datasets import randhie

    raw = randhie.load_pandas().data
    rating = (raw["hlthg"] + 2 * raw["hlthf"] + 3 * raw["hlthp"]).astype(int)
    return pd.DataFrame(
        {
            "visits": raw["mdvis"].astype(int),
            "disease": raw["disea"],
            "health": pd.Categorical.from_codes(rating, ["excellent", "good", "fair", "poor"]),
            "deductible": pd.Categorical.from_codes(raw["idp"].astype(int), ["no", "yes"]),
        }
    )


def simulated_cohort(n: int = 60, *, outliers: int = 3, rng: Seed = 4) -> pd.DataFrame:
    """Simulate a small cohort in which a biomarker predicts an adverse event.

    The biomarker is log-normal, and the log odds rise steeply in its logarithm. A few added
    patients have high values but no event.

    Parameters
    ----------
    n : int
        Number of patients, with the outliers.
    outliers : int
        Number of high-valued patients without an event.
    rng : int or numpy.random.Generator
        The seed.

    Returns
    -------
    pandas.DataFrame
        ``biomarker``, ``event``, and ``outlier``, which marks the rows to trim.
    """
    generator = np.random.default_rng(rng)
    score = generator.standard_normal(n - outliers)
    event = generator.random(len(score)) < expit(6 * (score - 1.05))
    score = np.r_[score, generator.uniform(1.3, 1.6, outliers)]
    return pd.DataFrame(
        {
            "biomarker": np.exp(1.5 + 0.6 * score).round(2),
            "event": np.r_[event, np.zeros(outliers)].astype(int),
            "outlier": np.arange(n) >= n - outliers,
        }
    )
