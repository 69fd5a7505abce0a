"""Reading study files. Nothing here simulates."""

import re
import shutil
import sys

import numpy as np
import pytest

from jaxtd.checks import InputError
from jaxtd.identity import fingerprint
from jaxtd.study import Study, grid, load_study, log_uniform

STUDY = """\
[env]
name = "random_walk"
states = 7

[learner]
name = "td_lambda"  # λ is swept
lam = [0.0, 0.8]
alpha = 0.1

[run]
seeds = 4
episodes = 3
"""


@pytest.fixture
def load(tmp_path):
    def load(contents):
        path = tmp_path / "study.toml"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return load_study(path)

    return load


def test_a_file_means_the_same_as_its_grids(load):
    study = load("""
        env = { name = "random_walk", states = 3 }
        run = { seeds = 5, first_seed = 10, steps = 40, record_every = 20, keep = ["curves"] }
        [[learner]]
        name = "td0"
        label = "TD"
        alpha = [0.0, { geomspace = [0.01, 1, 3] }, "1/n",
                 { name = "linear", end = { linspace = [0, 0.1, 2] } }]
        [[learner]]
        name = "n_step_td"
        n = { log_uniform = [1, 64], whole = true }
        samples = 3
        values = { name = "features", matrix = { fixed = [[1, 0], [1, 1], [0, 1]] } }
    """)
    features = grid("features", matrix=np.array([[1, 0], [1, 1], [0, 1]]))
    learners = [
        grid("td0", "TD", alpha=[0, 0.01, 0.1, 1, "1/n", grid("linear", end=[0, 0.1])]),
        grid("n_step_td", n=log_uniform(1, 64, whole=True), samples=3, values=features),
    ]
    same = Study(
        grid("random_walk", states=3),
        learners,
        seeds=5,
        first_seed=10,
        steps=40,
        record_every=20,
        keep="curves",
    )
    assert study.definition.design.fingerprints == same.definition.design.fingerprints
    assert study.terms == same.terms
    assert study.seed_values().tolist() == [10, 11, 12, 13, 14]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-8", "\r")])
def test_byte_order_marks_and_line_endings_change_nothing(load, encoding, newline):
    saved = STUDY.replace("\n", newline).encode(encoding)
    assert load(saved).definition.design.fingerprints == load(STUDY).definition.design.fingerprints


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("alpha", "alhpa", "[learner] unknown key 'alhpa' for td_lambda; did you mean 'alpha'?"),
        ("states", "States", "[env] unknown key 'States' for random_walk; did you mean 'states'?"),
        ("episodes", "episode", "[run] unknown key 'episode'; did you mean 'episodes'?"),
        ("[learner]", "[learners]", "unknown table 'learners'; did you mean 'learner'?"),
        ('"td_lambda"', '"td_lamda"', "unknown learner 'td_lamda'; did you mean 'td_lambda'?"),
        ('"td_lambda"', "3", "must be given by its name"),
        ('"td_lambda"', "[]", "name is an empty list"),
        ('"td_lambda"', '"no_such_module:Mine"', "cannot import the learner 'no_such_module:Mine'"),
        ('name = "random_walk"', "", "[env] the key name is missing"),
        ('[env]\nname = "random_walk"\nstates = 7', "", "the table [env] is missing"),
        ("[run]", "[[run]]", "[run] must be one table"),
        ("[run]", "[run", "is not valid TOML"),
        ("= 7", "=\N{NO-BREAK SPACE}7", r"(at line 3, column 9), in 'states =\xa07'"),
        ("0.8]", "1.5]", "[learner] lam must be a number from 0 to 1, not 1.5"),
        ("0.8]", "nan]", "lam must be a finite number"),
        ("0.8]", "1979-05-27]", "lam must be a finite number"),
        ("[0.0, 0.8]", "[]", "lam is an empty list"),
        ("[0.0, 0.8]", "[[0.0, 0.8]]", "lam = { fixed = [...] }"),
        ("[0.0, 0.8]", '{ name = "linear" }', "lam"),
        ("= 7", "= 2.5", "[env] states must be a whole number"),
        ("= 0.1", "= inf", "alpha must be a finite number"),
        ("= 0.1", '= "0.1"', "unknown alpha '0.1'"),
        ("= 0.1", "= { linspace = [0, 1] }", "alpha: linspace takes [start, stop, count]"),
        ("= 0.1", "= { linspace = [0, 1, 1e12] }", "linspace's count must be a whole number"),
        ("= 0.1", "= { linespace = [0, 1, 3] }", "did you mean 'linspace'?"),
        ("= 0.1", "= { geomspace = [0, 1, 3] }", "geomspace cannot reach or cross 0"),
        ("= 0.1", "= {}", "alpha: give exactly one of"),
        ("= 0.1", "= { uniform = [0, 1] }", "samples = 50"),
        ("= 0.1", "= { uniform = [1, 0] }", "low < high"),
        ("= 0.1", "= { log_uniform = [0, 1] }", "low > 0"),
        ("= 0.1", "= 0.1\nsamples = 3", "needs a uniform or log_uniform parameter"),
        ("= 0.1", '= { name = "linear", end = -1 }', "alpha: end must be"),
        ("= 0.1", "= 0.1\nlabel = 3", "label must be one line of text"),
        ("= 0.1", "= 0.1\nseeds = 3", "unknown key 'seeds'"),
        ("seeds = 4", "", "seeds is missing"),
        ("seeds = 4", "seeds = 0", "[run] seeds must be a whole number"),
        ("seeds = 4", "seeds = [4, 8]", "[run] seeds must be a whole number"),
        ("seeds = 4", "seeds = 4\nfirst_seed = 4294967294", "lower first_seed"),
        ("seeds = 4", "seeds = 4\nsteps = 9", "exactly one of episodes and steps"),
        ("seeds = 4", 'seeds = 4\nmetrics = ["rms"]', "did you mean 'rmse'?"),
        ("seeds = 4", 'seeds = 4\nkeep = ["curve"]', "did you mean 'curves'?"),
        (
            "[learner]",
            '[[learner]]\nname = "mc"\n[[learner]]\nn = 2',
            "[[learner]] number 2: unknown key 'n'",
        ),
        ('"random_walk"\nstates = 7', '"mountain_car"\npolicy = "optimal"', "policy needs a finite task"),
        (
            '"random_walk"\nstates = 7\n\n[learner]',
            '"mountain_car"\n[learner]\nvalues = "table"',
            "td_lambda",
        ),
    ],
)
def test_a_mistake_is_named_with_its_file(load, old, new, message):
    assert old in STUDY
    with pytest.raises(InputError, match=rf"study\.toml: .*{re.escape(message)}"):
        load(STUDY.replace(old, new))


def test_files_that_are_not_text_or_not_there_are_refused(load, tmp_path):
    with pytest.raises(InputError, match="save it with the encoding UTF-8"):
        load(STUDY.encode("utf-16"))
    for path in tmp_path, tmp_path / "missing.toml":
        with pytest.raises(InputError, match="cannot be read"):
            load_study(path)


def test_a_module_beside_the_file_is_imported_and_never_mistaken_for_another(load, tmp_path):
    (tmp_path / "beside.py").write_text(
        "import jaxtd.learners as ours\nclass Mine(ours.TDLambda): clip: float = 1.0"
    )
    study = load(STUDY.replace('"td_lambda"', '"beside:Mine"\nclip = [2, 3]'))
    assert load_study(tmp_path / "study.toml").terms == study.terms
    copy = shutil.copytree(tmp_path, tmp_path / "copy")
    with pytest.raises(InputError, match=r"takes the module beside from .*, and not from beside this file"):
        load_study(copy / "study.toml")
    del sys.modules["beside"]
    assert [setting.learner.clip for setting in study.settings] == [2, 2, 3, 3]
    assert set(study.definition.design.columns["learner"]) == {"Mine"}
    assert str(tmp_path) not in sys.path


def test_a_file_of_arrays_lies_beside_the_study_and_is_known_by_its_tables(load, tmp_path):
    def design(name, reward):
        np.savez(
            tmp_path / name, probability=np.full((2, 1, 2), 0.5), reward=np.full((2, 1), reward), gamma=0.5
        )
        text = STUDY.replace('"random_walk"\nstates = 7', f'"npz"\nfile = ["{name}"]')
        return load(text.replace("episodes", "steps")).definition.design

    first, renamed, edited = design("a.npz", 1.0), design("b.npz", 1.0), design("a.npz", 2.0)
    assert set(first.columns["file"]) == {"a.npz"}
    assert first.fingerprints == renamed.fingerprints != edited.fingerprints


def test_a_maps_rows_and_legend_are_one_value_and_whole_maps_an_axis(load):
    def envs(lines):
        return load(
            STUDY.replace('"random_walk"\nstates = 7', f'"gridworld"\n{lines}')
        ).definition.design.envs

    (grid_,) = envs('map = ["S.", ".+"]\nlegend = { "+" = 5.0 }')
    assert (grid_.space.num_states, grid_.reward.max()) == (3, 5 - 1)
    assert [env.space.num_states for env in envs('map = ["SG", "S.G"]')] == [1, 2]


def test_a_task_for_each_run_is_one_setting(load):
    family = '"random_mdp"\nseed = ["run", 3]\npolicy = "optimal"'
    design = load(STUDY.replace('"random_walk"', family).replace("[0.0, 0.8]", "0.5")).definition.design
    assert design.columns["env_seed"].tolist() == ["run", "3"]
    assert fingerprint(design.envs[0].draw(3)) == fingerprint(design.envs[1])


def test_a_task_without_exact_values_is_refused_by_the_files_name(load):
    study = load("""
        env = { name = "random_mrp" }
        learner = { name = "td0", gamma = 1 }
        run = { seeds = 2, steps = 10 }
    """)
    with pytest.raises(InputError, match=r"study\.toml: the policy never ends .* use a gamma below 1"):
        study.run()
