"""The two image chapters, from start to end, on small generated folders in the real layouts."""

import numpy as np
import pytest
from PIL import Image

from invlab import report
from invlab.publish import chapters


@pytest.fixture
def run(monkeypatch, save_backbone):
    """Runs a chapter in this process, and returns its variables and its claims."""

    def run(name, **given):
        claims, variables = {}, {"__name__": "__main__"}
        monkeypatch.setattr(report, "claim", lambda id, **claim: claims.update({id: claim}))
        given |= {"backbone_folder": save_backbone()[0], "pixels": 32}
        notebook = chapters.load(chapters.SOURCES, name, "quick", given).notebook()
        for cell in chapters.code_cells(notebook):
            exec(cell.source, variables)
        return variables, claims

    return run


def test_celeba_runs_on_a_folder(run, write_celeba):
    folder = write_celeba(count=320)[0]
    small = {"n_train": 80, "n_test": 80, "warmup_steps": 30, "penalty_steps": 5}
    variables, claims = run("celeba", folder=str(folder), **small)
    assert list(variables["names"]) == list(report.printed("zin-table-5")["method"])
    assert variables["train"].x.shape == (80, 32)
    assert variables["scores"]["train", "ERM"].min() >= 90
    assert [claim["stand_in"] for claim in claims.values()] == [False] * 3


def test_cats_and_dogs_runs_on_a_folder(run, tmp_path, capsys):
    rng = np.random.default_rng(0)
    for name, level in (("$cat_$", 0), ("dog", 200)):
        (tmp_path / name).mkdir()
        for number in range(30):
            pixels = level + rng.integers(0, 50, (20, 24, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(tmp_path / name / f"{number}.png")
    (tmp_path / "dog/broken.jpg").touch()
    variables, claims = run("cats-and-dogs", photos=str(tmp_path), sizes=[0.3], resamples=5)
    assert "left out: 1. dog/broken.jpg" in capsys.readouterr().out
    assert claims["unit-tests/table-2/no-objects"]["holds"]
    assert variables["predicted"] == variables["trained"]
    assert [claim["stand_in"] for claim in claims.values()] == [False] * 3


@pytest.mark.parametrize(("name", "parameter"), [("celeba", "folder"), ("cats-and-dogs", "photos")])
def test_a_wrong_folder_never_falls_back_on_the_stand_in(run, tmp_path, name, parameter):
    with pytest.raises((OSError, ValueError), match=r"holds neither|must hold two folders"):
        run(name, **{parameter: str(tmp_path)})
