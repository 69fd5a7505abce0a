"""Maps as people write them."""

import gymnasium as gym
import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.checks import InputError

TRACK = "######\n#S..F#\n#S..F#\n######"


def best(grid):
    return grid.start @ exact.optimal_values(grid)


@pytest.mark.parametrize(
    ("given", "clean", "value"),
    [
        ("S    \n     \n    G", "S....\n.....\n....G", -6),
        ("S\n\n    G\n", "S....\n.....\n....G", -6),
        ("    S\n     \nG    ", "....S\n.....\nG....", -6),
        (["   ", "S#G"], "...\nS#G", -4),
        (["S  ", "   ", "G  "], "S..\n...\nG..", -2),
        ("#######\n#S   G#\n#######", "#######\n#S...G#\n#######", -4),
        ("\n    #####\n    #S G#\n    #####\n    ", "#####\n#S.G#\n#####", -2),
        ("#####  \n#S G# \n#####\t", "#####\n#S.G#\n#####", -2),
        ("%%%%%\n%S. %\n%  G%", "#####\n#S..#\n#..G#", -3),
        (["S..\n...\n", "..G\n"], "S..\n...\n..G", -4),
        (["S..", "..G"], "S..\n..G", -3),
        ([["S", "."], [".", "G"]], "S.\n.G", -2),
        (np.asarray(["SF", "FG"], dtype="c"), "S.\n.G", -2),
        ("SXG\n...", "S#G\n...", -4),
        ("S%G\n...", "S#G\n...", -4),
        ("SwG\n...", "S#G\n...", -4),
        ("S S S G\nS # S S", "SSSG\nS#SS", -13 / 6),
        ("S.G\n###\n#.#", "S.G\n###\n###", -2),
        # Spaces that are only layout:
        ("S . .\n. # G", "S..\n.#G", -3),
        ("S  .  . \n.  #  G\n\n", "S..\n.#G", -3),
        ("S. ..\n\n.. .G", "S...\n...G", -4),
        ("  S.\n.G  ", "S.\n.G", -2),
        ("  SG \n\n  ##", "SG\n##", -1),
    ],
)
def test_a_map_reads_as_its_clean_form(given, clean, value):
    grid = envs.gridworld(given)
    assert (grid.map, best(grid)) == (clean, pytest.approx(value))
    np.testing.assert_array_equal(grid.successor, envs.gridworld(clean).successor)


def test_a_map_in_a_file(tmp_path):
    (file := tmp_path / "room.txt").write_bytes("\ufeff  S\r\n █\r\nG\r\n\r\n".encode())
    assert envs.gridworld(file=str(file)).map == envs.gridworld(file).map == "..S\n.#.\nG.."
    file.write_text("S.G", "utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        envs.gridworld(file=file)


@pytest.mark.parametrize("legend", [{"+": 1, "-": -1}, "+=1 -=-1", {"+": "goal:1", "-": "hole:-1"}])
def test_the_four_by_three_world(legend):
    world = envs.gridworld(["...+", ".#.-", "S..."], step_reward=-0.04, slip=0.2, legend=legend)
    published = [0.812, 0.868, 0.918, 0.762, 0.660, 0.705, 0.655, 0.611, 0.388]
    np.testing.assert_allclose(exact.optimal_values(world), published, atol=5e-4)


def test_frozen_lakes_map_is_frozen_lake():
    rows = gym.make("FrozenLake8x8-v1").unwrapped.desc
    lake = envs.gridworld(rows, step_reward=0, goal_reward=1, slip=2 / 3, gamma=0.99)
    np.testing.assert_allclose(
        exact.optimal_values(lake), exact.optimal_values(envs.gymnasium("FrozenLake8x8-v1"), 0.99)
    )


@pytest.mark.parametrize(
    ("options", "into_the_hole"),
    [({}, -100), ({"legend": {"~": "open:-5"}}, -100), ({"goal_reward": 9}, -1), ({"legend": {"H": 0}}, -1)],
)
def test_a_hole_is_worse_than_a_goal_unless_their_rewards_are_given(options, into_the_hole):
    lake = envs.gridworld("SFH\nF~G" if "~" in options.get("legend", ()) else "SFH\nFFG", **options)
    assert exact.optimal_action_values(lake)[lake.state_at(0, 1), 1] == into_the_hole


def test_a_legend_names_cells_and_their_rewards():
    assert (
        best(
            envs.gridworld(
                "P~0E\n1111", legend={"p": "start", "~": "open:-5", "E": "goal", "0": "open", "1": "wall"}
            )
        )
        == -8
    )
    assert best(envs.gridworld("g.S..G", legend={"g": 3}, step_reward=0, gamma=0.5)) == 1.5
    assert envs.gridworld("S G", legend={" ": "open"}).map == "S.G"
    assert best(envs.gridworld("SH..G", hole_reward=-7)) == -7
    numbers = {0: "open", 1: "wall", 2: "start", 3: "goal"}
    assert envs.gridworld(np.array([[2.0, 0, 1], [0, 0, 3]]), legend=numbers).map == "S.#\n..G"


def test_a_racetracks_finish():
    assert best(envs.gridworld(TRACK, legend="F=goal", gamma=0.9)) == pytest.approx(-2.71)


def test_only_cells_without_a_value_are_sealed_off():
    assert len(envs.gridworld("S.G.\n####\n#..#").cells) == 3
    assert len(envs.gridworld("S.G.\n####\n#..#", gamma=0.9).cells) == 5
    assert len(envs.gridworld("S.G\n###\n#.#", blocked="illegal", gamma=0.9).cells) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map": TRACK}, "its 'F' could be one"),
        ({"map": "s  f\n####"}, "its 'F' could be one"),
        ({"map": "S.X\n#.X"}, "its 'X' could be one"),
        ({"map": "S C G"}, "spaces could be open cells"),
        ({"map": "# # # # #\n# S   G #\n# # # # #"}, "spaces could be open cells"),
        ({"map": [["S", -1], [".", "G"]]}, "'-1' is not one character"),
        ({"map": "S. .\n. .G"}, "spaces could be open cells"),
        ({"map": "S . .\n. G  "}, "row 1 .* 2 cells"),
        ({"map": "S\tG\n###"}, r"unknown symbol '\\t'"),
        ({"map": "maze.txt"}, "as `file`"),
        ({"file": "no such file"}, "cannot read"),
        ({"map": "SG", "file": "maze.txt"}, "not both"),
        ({"legend": {"ab": "wall"}}, "one character"),
        ({"legend": {"~": "wal"}}, "did you mean 'wall'"),
        ({"legend": "~=open:much"}, "finite number"),
        ({"slip": 2}, "slip"),
        ({"stochastic_wind": True}, "there is none"),
        ({"map": "S.", "goal_reward": 1}, "no goal"),
        ({"hole_reward": 1}, "no hole"),
        ({"cliff_reward": -5}, "no cliff"),
    ],
)
def test_what_is_ambiguous_or_would_do_nothing_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        envs.gridworld(**options)
