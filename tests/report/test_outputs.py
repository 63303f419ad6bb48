import io
import re
from html.parser import HTMLParser

import docx
import matplotlib.pyplot as plt
import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import close, limits

import glmsplines as gs
from glmsplines.report.frames import estimate_text

LABELS = ["<5", "a & b", "50%", "$x_1", "=1+1", "<b>$\\bad$</b>", "_x|y"]


@pytest.fixture
def awkward(data):
    data["label"] = np.resize(LABELS, 400)
    fit = gs.glm("event ~ rcs(x, 3) + label", data, "binomial").fit()
    return fit.set_labels({"x": "$a$ & <i>", "label": "@cmd"}, {"x": "%"})


def html_text(source):
    parser, found = HTMLParser(), []
    parser.handle_data = found.append
    parser.feed(source)
    return found


def test_the_table_holds_the_fits_numbers(logistic):
    table = logistic.table(values={"x": [30, 70]}, ref={"x": 45})
    rows = table.data.set_index("predictor")
    close(limits(rows.loc["x"]), limits(logistic.curve("x", [30, 45, 70], scale="ratio", ref=45)))
    close(limits(rows.loc[["z"]]), limits(logistic.tidy(True).loc[["z"]]))
    close(rows.loc["x", "p_nonlinear"], logistic.linearity_test("x").pvalue)
    cells = table.to_frame()
    assert list(cells) == ["Predictor", "Odds ratio (95% CI)", "P overall", "P nonlinear"]
    assert cells.iloc[:, 0].tolist() == [
        "x",
        "30",
        "45",
        "70",
        "g",
        "a",
        "b",
        "c",
        "z",
        "Per 1 higher",
    ]
    assert cells.iloc[[2, 5], 1].tolist() == ["Reference"] * 2
    assert all(word in table.notes[0] for word in ("n = 400", "events", "dropped", "Knots", "Wald"))


def test_fits_go_side_by_side(data, logistic):
    crude = gs.glm("event ~ x", data[:300], "binomial").fit()
    cells = gs.table({"Crude": crude, "Adjusted": logistic}).to_frame()
    assert cells.columns[1].startswith("Crude: ")
    assert cells.iloc[2, [1, 3]].tolist() == ["Reference"] * 2
    assert cells.iloc[-1, 1] == ""


@pytest.mark.parametrize(
    ("figures", "ratio", "text"),
    [
        ((1.234, 0.987, 15.6), True, "1.23 (0.99 to 15.60)"),
        ((1.0021, 1.001, 1.0034), True, "1.002 (1.001 to 1.003)"),
        ((0.0123, 0.004, 0.05), True, "0.012 (0.004 to 0.050)"),
        ((-1234.5, -2000.1, -0.001), False, "−1234 (−2000 to 0)"),
        ((3, 0, np.inf), True, "3.00 (0.00 to inf)"),
    ],
)
def test_estimates_keep_the_digits_that_matter(figures, ratio, text):
    assert estimate_text(*figures, ratio=ratio) == text


def test_labels_stay_text_in_every_format(awkward, tmp_path):
    table = awkward.table()
    for suffix in ("docx", "xlsx", "csv", "md", "tex", "html", "txt"):
        table.save(tmp_path / f"t.{suffix}")
    wanted = {*LABELS, "$a$ & <i> (%)", "@cmd"}
    assert wanted <= {
        row.cells[0].text for row in docx.Document(tmp_path / "t.docx").tables[0].rows
    }
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert wanted <= {cell.value for cell in book["Table"]["A"]}
    assert "f" not in {cell.data_type for sheet in book for row in sheet for cell in row}
    assert wanted <= set(html_text(table.to_html()))
    assert {"'=1+1", "'@cmd", "<5"} <= set(pd.read_csv(tmp_path / "t.csv").iloc[:, 0])
    assert all(t in table.to_latex() for t in (r"a \& b", r"50\%", r"\$x\_1", r"\textless{}5"))
    assert all(t in table.to_markdown() for t in (r"\<5", r"\$x\_1", r"\_x\|y"))
    for source in (awkward.tidy()._repr_html_(), awkward.summary()._repr_html_()):
        assert "<b>" not in source
    assert r"50\%" in awkward.summary().as_latex()
    with pytest.raises(gs.GLMSplinesError, match=r"\.docx"):
        table.save(tmp_path / "t.doc")


def test_labels_stay_text_in_every_figure(awkward):
    drawn = [awkward.plot_curve("x", by="label"), awkward.plot_curve(), awkward.plot_effects()]
    drawn += [awkward.plot_anova(), awkward.plot_nomogram(), awkward.plot_likelihood(points=3)]
    for each in drawn:
        each.figure.savefig(io.BytesIO(), format="svg")
    shown = {text.get_text().replace(r"\$", "$") for text in drawn[0].get_legend().get_texts()}
    assert shown == set(LABELS)


def test_the_report_is_self_contained_and_replaces_a_file_only_when_complete(awkward, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(gs.GLMSplinesError):
        awkward.report(path, test="nonsense")
    assert path.read_text() == "earlier"
    awkward.report(path)
    source = path.read_text("utf-8")
    assert {*LABELS, "Estimates", "Tests", "Curves", "Diagnostics", "Equation", "Methods"} <= set(
        html_text(source)
    )
    assert set(re.findall(r'(?:src|href)="(\w+)', source)) == {"data"}
    assert "<script" not in source
    assert not plt.get_fignums()


def test_a_curves_figure(logistic):
    ax = logistic.plot_curve("x", [20, 50, 80], scale="ratio", pvalues=True)
    curve, reference, *knots = ax.lines
    close(curve.get_ydata(), logistic.curve("x", [20, 50, 80], scale="ratio")["estimate"])
    close(reference.get_ydata(), 1)
    close([line.get_xdata()[0] for line in knots], logistic.knots["x"])
    assert (ax.get_yscale(), ax.get_title("left")) == (
        "log",
        "P overall < 0.001, P nonlinear < 0.001",
    )


def test_knots_are_marked_in_raw_units_and_methods_overlaid(data):
    fit = gs.glm("y ~ rcs(log(x), 3)", data).fit()
    _, own = plt.subplots()
    ax = fit.plot_curve("x", interval=["wald", "profile"], log_x=True, observations=True, ax=own)
    assert (ax, ax.get_xscale(), len(ax.get_legend().get_texts())) == (own, "log", 2)
    close([line.get_xdata()[0] for line in ax.lines[-3:]], np.exp(fit.knots["x"]), 1e-5)


def test_surface_and_calibration(data):
    fit = gs.glm("event ~ rcs(x, 3) * z", data, "binomial").fit()
    contours = fit.plot_surface("x", "z", scale="ratio").collections[0]
    grid = pd.MultiIndex.from_product(
        [np.linspace(*data[n].agg(["min", "max"]), 50) for n in "xz"], names=["x", "z"]
    )
    eta = (
        fit.predict(grid.to_frame(), which="linear")
        - fit.predict(data[["x", "z"]].median(), which="linear").item()
    )
    close([contours.zmin, contours.zmax], np.exp([eta.min(), eta.max()]))
    close(
        fit.plot_calibration(n_boot=30, rng=0).lines[2].get_ydata(),
        fit.calibrate(30, rng=0)["corrected"],
    )
    with pytest.raises(gs.InferenceError, match="depends on another"):
        fit.plot_nomogram()


def test_reading_a_nomogram_gives_the_prediction(logistic):
    ax = logistic.plot_nomogram()
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert [name[0] for name in names[1:3]] == ["x", "x"]
    marks = {name: {} for name in names}
    for text in ax.texts:
        marks[names[round(text.get_position()[1])]][text.get_text()] = text.get_position()[0]

    def ruler(name):
        return np.array(sorted((float(mark), place) for mark, place in marks[name].items())).T

    total = marks[names[2]]["70"] + marks["g"]["b"] + np.interp(0, *ruler("z"))
    values, places = ruler("Probability")
    read = np.interp(
        np.interp(total, *ruler("Total points")), places, np.log(values / (1 - values))
    )
    close(read, logistic.predict({"x": 70, "g": "b", "z": 0}, which="linear"), atol=1e-3)


def test_long_tables_print_short(logistic):
    assert len(repr(logistic.curve("x")).splitlines()) < 20
    assert "<0.0001" in repr(logistic.anova())


def test_the_latex_header_holds_the_headings_and_nothing_else(logistic):
    source = logistic.set_labels({"x": "κ Δ₂"}).table().to_latex()
    assert "\\toprule\nPredictor & Odds ratio (95\\% CI) & P overall & P nonlinear \\\\\n" in source
    assert r"$\kappa$ $\Delta$$_2$" in source


def test_a_few_outliers_do_not_take_the_axis(data):
    data.loc[:2, "x"] = 900, 1000, 1100
    fit = gs.glm("y ~ rcs(x, 3)", data).fit()
    assert fit.plot_curve("x").get_xlim()[1] < 82
    assert fit.plot_curve("x", observations=True).get_xlim()[1] > 1100


def test_a_logarithmic_ruler_has_marks_all_along(data):
    ax = gs.glm("y ~ np.log(dose)", data.assign(dose=np.exp(data["z"]))).fit().plot_nomogram()
    places = sorted(x for x, y in (text.get_position() for text in ax.texts) if round(y) == 1)
    assert np.diff([0, *places, 100]).max() < 15
