import numpy as np
import pytest
from matplotlib.image import imread

from handspring.cli import main
from handspring.evaluation.plot import draw, read_logs

HEADER = "iteration,samples,wall_seconds,actor_loss,train_return,survival,pose_error_m\n"
ROWS = "1,100,0.5,0.3,1,,\n2,200,1.5,0.2,2,0.5,\n3,300,2.5,0.1,4,,\n"


def make_run(folder, text=HEADER + ROWS):
    (folder / "checkpoints").mkdir(parents=True)
    (folder / "log.csv").write_text(text)
    return str(folder)


def drawn(figure):
    return {
        axes.get_title("left"): [line.get_xydata().tolist() for line in axes.lines]
        for axes in figure.axes
    }


def test_default_curves_are_the_results_that_were_logged(tmp_path):
    killed = make_run(tmp_path / "a", HEADER + ROWS + "4,400,3")
    other = make_run(tmp_path / "b", "iteration,samples,wall_seconds,train_return\n1,50,1,7\n")
    assert drawn(draw(read_logs([killed, other]), [], "samples")) == {
        "Return, in training": [[[100, 1], [200, 2], [300, 4]], [[50, 7]]],
        "Survival": [[[200, 0.5]]],
    }


def test_chosen_curves_against_time(tmp_path):
    figure = draw(read_logs([make_run(tmp_path)]), ["actor_loss"], "wall_seconds")
    assert drawn(figure) == {"actor_loss": [[[0.5, 0.3], [1.5, 0.2], [2.5, 0.1]]]}


def test_smoothing_neither_shifts_nor_bends_a_trend(tmp_path):
    rows = "".join(f"{i},{i},{i},0,{2 * i + (-1) ** i},,\n" for i in range(400))
    figure = draw(read_logs([make_run(tmp_path, HEADER + rows)]), [], "samples")
    raw, smooth = (line.get_xydata() for line in figure.axes[0].lines)
    assert len(raw) == 400
    np.testing.assert_allclose(smooth[:, 1], 2 * smooth[:, 0])


def test_labels_tell_runs_apart(tmp_path):
    for name in ("ppo/001", "ppo/002", "amp/001"):
        make_run(tmp_path / name)
    assert list(read_logs([str(tmp_path / "ppo")])) == ["ppo/002"]
    runs = [str(tmp_path / name) for name in ("ppo/001", "amp/001/log.csv")]
    assert list(read_logs(runs)) == ["ppo/001", "amp/001"]


def test_command_draws_each_run_in_its_colour(tmp_path):
    runs = [make_run(tmp_path / "_a"), make_run(tmp_path / "$b^$", HEADER + "1,100,1,0,3,1,\n")]
    main(["plot", *runs, "-o", str(tmp_path / "curves.png")])
    pixels = (imread(tmp_path / "curves.png")[..., :3] * 255).round()
    for colour in [(31, 119, 180), (255, 127, 14)]:
        assert (pixels[60:] == colour).all(axis=-1).any()


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (HEADER + ROWS, ["--curves", "survivl"], "Did you mean survival?"),
        (HEADER + ROWS, ["-o", "curves.txt"], "must end in .png"),
        (HEADER, [], "no iterations"),
        ((HEADER + ROWS).replace(",", ";"), [], "with its commas"),
        (HEADER + "1,100,0.5,oops,,,\n", [], "iteration 1: actor_loss must be a number"),
        (None, [], "holds no log.csv"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, capsys, text, words, message):
    monkeypatch.chdir(tmp_path)
    words = words if "-o" in words else [*words, "-o", "curves.png"]
    with pytest.raises(SystemExit, match="2"):
        main(["plot", make_run(tmp_path, text) if text else ".", *words])
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("*curves*"))


def test_seeds_are_drawn_as_a_mean_in_a_band_of_one_deviation(tmp_path):
    header = "iteration,samples,wall_seconds,reward/pose\n"
    make_run(tmp_path / "ppo/001/seed_0", header + "1,100,1,1\n2,300,2,3\n3,400,3,9\n")
    make_run(tmp_path / "ppo/001/seed_1", header + "1,100,1,3\n2,200,2,4\n3,300,3,5\n")
    make_run(tmp_path / "ppo/001/seed_2", header)
    figure = draw(read_logs([str(tmp_path / "ppo")]), ["reward/pose"], "samples")
    assert drawn(figure) == {"reward/pose": [[[100, 2], [200, 3], [300, 4]]]}
    band = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((2 - 2**0.5, 4 + 2**0.5))
    assert "ppo/001 (mean \u00b1 s.d. of 2 seeds)" in figure.legends[0].texts[0].get_text()
