"""Logs with the columns and conventions of the field's tools, at γ = 0.5. A slash is a line break."""

import warnings

import numpy as np
import pandas as pd
import pytest

from jaxtd.checks import InputError
from jaxtd.cli import main
from jaxtd.logged import LogWarning, fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxtd.logged.LogWarning")

AB = {"A": 0.5, "B": 1}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "log.csv").write_text(text.replace("/", "\n") + "\n", "utf-8")
        return tmp_path / "log.csv"

    return save


@pytest.fixture
def values(saved):
    return lambda text, method="batch_td", **options: (
        fit(saved(text), method, 0.5, **options).dropna().to_dict()
    )


@pytest.fixture
def command(saved, capsys):
    def command(text, *options, method="batch_td"):
        status = main(["fit", str(saved(text)), "--method", method, "--gamma", "0.5", *options])
        out, err = capsys.readouterr()
        return err if status else out.strip().replace("\n", "/")

    return command


def test_course_data_without_ends(values):
    assert values("s,a,r,sp/1,1,0,2/2,1,1,1/2,2,1,1") == pytest.approx({"1": 2 / 3, "2": 4 / 3})


@pytest.mark.parametrize("method", ["batch_td", "batch_mc"])
@pytest.mark.parametrize(
    "text",
    [
        "State,Action,NextState,Reward/A,go,B,0/B,go,town,1",
        "s,r,s'/A,0,B/B,1,",
        "s,r,s_/A,0,B/B,1,C",
        "episode,state,reward,terminated/1,A,0,0/1,B,1,1",
        "episode,state,reward/1,A,0/2,B,1/1,B,1",
        "obs,rewards,episode_starts/A,0,1/B,1,0/B,1,1",
        "observations,actions,rewards,terminals,timeouts/A,0,0,0,0/B,0,1,1,0",
        "s,r,s2,d/A,0,B,0/B,1,A,1",
        "obs,rew,terminated,truncated,done,obs_next/A,0,0,0,0,B/B,1,1,0,1,A",
        "eps_id,t,obs,new_obs,prev_rewards,rewards,terminateds,truncateds/7,0,A,B,0,0,0,0/7,1,B,A,0,1,1,0",
        "state,observation,reward,r,terminated/A,x,0,5,0/B,x,1,5,1",
        pytest.param(
            "state,reward,next_state,terminated,truncated/A,0,B,0,0/B,1,A,1,1", id="ends at the limit"
        ),
        pytest.param(
            "id,observations,rewards,terminations/0,A,0,0/0,B,1,1/0,C,,/1,B,1,1/1,C,,", id="last states"
        ),
        pytest.param("episode,state,reward,terminated/1,A,0,FALSE/1,B,1,TRUE/1,C,NA,NA", id="from R"),
        pytest.param("episode,state,reward/1,A,0/1,B,1/1,C,", id="a last state and no marks"),
    ],
)
def test_usual_names_and_layouts_are_read(values, text, method):
    assert values(text, method) == pytest.approx(AB)


@pytest.mark.parametrize("method", ["batch_td", "batch_mc"])
@pytest.mark.parametrize(
    "text",
    [
        "episode,state,reward,next_state,done,truncated/1,A,0,B,false,false/1,B,1,C,true,false/2,A,0,B,false,true",
        "state,reward,next_state,done,truncated/A,0,B,1,1/A,0,B,0,0/B,1,C,1,0",
        "state,reward,next_state,done,terminated/A,0,B,1,0/A,0,B,0,0/B,1,C,1,1",
        "obs,reward,next_obs,done,TimeLimit.truncated/A,0,B,1,True/A,0,B,0,/B,1,C,1,",
        "obs,rewards,next_obs,dones,infos/A,0,B,1,{'TimeLimit.truncated': True}/A,0,B,0,{}/B,1,C,1,{}",
        "observations,rewards,terminals,timeouts/A,7,0,1/A,0,0,0/B,1,1,0/B,7,0,0",
        "observations,rewards,terminations,truncations/A,0,0,1/B,,,/A,0,0,0/B,1,1,0/C,,,",
        "step,state,reward,terminated/0,A,0,0/1,B,7,0/0,A,0,0/1,B,1,1",
        "episode,state,reward,truncated/1,A,0,0/1,B,7,1/2,A,0,0/2,B,1,0",
        "state,reward,next_state,truncated/A,7,Z,1/A,0,B,0/B,1,C,0",
        pytest.param("state,reward,next_state,terminated/A,0,B,0/B,1,,1/A,7,Y,0/Y,7,Z,0", id="never left"),
        pytest.param(
            "s,r,sp,done,timeout/A,0,B,0,0/B,1,A,1,0/A,0,A,1,1/A,0,B,0,0/B,1,A,1,0/A,0,B,0,0", id="reset"
        ),
    ],
)
def test_a_time_out_is_not_an_end(values, text, method):
    options = {"truncated": "drop"} if method == "batch_mc" else {}
    assert values(text, method, **options) == pytest.approx(AB)


def test_a_log_of_a_continuing_task_just_stops(values):
    assert values("state,reward,timeouts/A,1,0/A,1,1/A,1,0/A,1,0") == pytest.approx({"A": 2})


def test_an_absorbing_state_is_an_end_where_none_is_marked(saved):
    assert fit(saved("s,r,sp/A,1,B/B,0,B/B,0,B"), "batch_td", 1).to_dict() == {"A": 1, "B": 0}


def test_a_time_limit_that_done_hides_must_be_named(saved):
    log = saved("s,r,sp,done" + ("/A,1,A,0" * 9 + "/A,1,A,1") * 3)
    with pytest.raises(InputError, match="--max-episode-steps 10"):
        fit(log, "batch_td", 0.5)
    assert fit(log, "batch_td", 0.5, max_episode_steps=10)["A"] == pytest.approx(2)
    with pytest.raises(InputError, match="an episode has 10 rows"):
        fit(log, "batch_td", 0.5, max_episode_steps=9)


def test_a_thinning_tail_or_a_task_of_one_length_is_no_time_limit(values):
    lengths = np.random.default_rng(0).geometric(0.3, 500)
    assert values("s,r,sp,done" + "".join("/A,1,A,0" * (n - 1) + "/A,1,Z,1" for n in lengths))["A"] < 2
    assert values("s,r,sp,done" + "/A,0,B,0/B,1,Z,1" * 50) == AB


def test_an_end_on_the_last_allowed_step_is_still_an_end(values):
    text = "s,r,sp,done/B,0,Z,1/A,0,B,0/B,2,Z,1/A,0,A,0/A,0,B,1"
    assert values(text, max_episode_steps=2) == pytest.approx({"A": 0.4, "B": 1})


def test_shuffled_rows_serve_the_methods_that_take_each_by_itself(saved, values):
    text = "s,r,sp,done/A,0,B,0/A,0,B,0/B,1,C,1"
    with warnings.catch_warnings(action="error"):
        assert values(text) == AB
    with pytest.warns(LogWarning, match="already terminated in row 2"):
        assert values("episode,s,r,sp,done/1,B,1,C,1/1,A,0,B,0") == AB
    for method, options in ("batch_mc", {}), ("lstd", {"lam": 0.5}), ("td_lambda", {"lam": 0.5}):
        with pytest.raises(InputError, match=r"row 3, column s: .* time order"):
            values(text, method, **options)


def test_other_names_are_given(command):
    text = "Zimmer,Lohn,over,cut/A,7,1,1/A,0,0,0/B,1,1,0"
    assert "'Zimmer, Lohn, over, cut', name them with --column state=NAME" in command(text)
    named = ["--column", "state=zimmer", "--column", "reward=Lohn"]
    assert "but over or cut could" in command(text, *named)
    for role in "done", "terminated":
        ends = ["--column", f"{role}=over", "--column", "truncated=cut"]
        assert command(text, *named, *ends) == "state,value/A,0.5/B,1.0"
    assert command("s,r,sp,lit/A,0,B,0/B,1,C,1", "--column", "terminated=") == "state,value/A,0.5/B,1.0"
    assert "ROLE=NAME" in command(text, "--column", "Lohn")


@pytest.mark.parametrize(
    "options", [["state=x,y"], ["state=x", "state=y"], ["state=x,y", "next_state=x',y'"]]
)
def test_a_state_spans_columns(command, options):
    text = "x,y,r,x',y',done/0,1,1,,,1/0,0,0,0.0,1.0,0"
    words = [word for option in options for word in ("--column", option)]
    assert command(text, *words) == 'state,value/"(0, 1)",1.0/"(0, 0)",0.5'


def test_a_data_frame_may_hold_arrays():
    log = pd.DataFrame({"obs": list(np.eye(2, dtype=int)), "rewards": [0, 1], "dones": [False, True]})
    assert fit(log, "batch_td", 0.5).to_dict() == {(1, 0): 0.5, (0, 1): 1}


def test_a_data_frame_may_have_a_named_index_and_cells_of_one_number():
    columns = {
        "episode": [1, 2, 1],
        "s": [*"ABB"],
        "r": list(np.c_[[0, 1, 1]]),
        "done": list(np.c_[[0, 1, 1]] > 0),
    }
    assert fit(pd.DataFrame(columns).set_index(["episode", "s"]), "batch_td", 0.5).to_dict() == AB


def test_features_serve_a_log_with_an_unknown_next_state(values):
    text = "s,r,terminal,timeout/A,7,0,1/A,0,0,0/B,1,1,0"
    assert values(text, "lstd", features={"A": [1, 0], "B": [1, 1]}) == pytest.approx(AB)


@pytest.mark.parametrize("other", ["Big room", "big\xa0room", "big room."])
def test_labels_that_look_alike_are_pointed_out(values, other):
    with pytest.warns(LogWarning, match="different labels"):
        assert len(values(f"s,r,done/big room,0,1/{other},1,1")) == 2


def test_a_column_that_may_matter_is_pointed_out(values):
    with pytest.warns(LogWarning, match=r"no column for next_state .* landed"):
        values("s,r,landed,done/A,0,B,0/B,1,C,1")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "step,epsilon,reward,done/0,0.1,1,1",
            {},
            r"hold the state \(.*\); name it with --column state=NAME$",
        ),
        ("state,reward/A,0/B,1", {}, "hold the next_state"),
        ("s,r,done/A,0,1", {"method": "batch_q_learning"}, "hold the action"),
        ("s,a,r,done/A,,0,1", {"method": "batch_sarsa"}, "row 2, column a"),
        ("s,obs,r,done/A,A,0,1", {}, r"could be the state \(s, obs\)"),
        ("episode,step,s,r/1,1,B,1/1,0,A,0", {}, "row 3, column step: expected a later step"),
        ("episode,s,r,done/1,A,0,1/1,B,1,1", {}, "already terminated"),
        ("episode,s,r,done/1,A,0,0/1,B,,1", {}, "row 3, column r: .* empty"),
        ("s,r,done/A,0,1", {"columns": {"state": "room"}}, "no column is named room"),
        ("s,r,done/A,0,1", {"columns": {"stat": "s"}}, "did you mean 'state'"),
        ("s,r,done/A,0,1", {"columns": {"reward": ["r", "s"]}}, "one column"),
        ("x,y,r,sp/0,0,1,1", {"columns": {"state": ["x", "y"]}}, "equally many"),
        ("s,r,done/A,0,1", {"policy": True}, "no policy"),
    ],
)
def test_what_is_ambiguous_is_refused(values, text, options, message):
    with pytest.raises(InputError, match=message):
        values(text, **options)


def test_the_command_writes_action_values_a_policy_and_visits(command):
    text = "s,a,r,sp,done/A,go,0,B,0/B,low,-4,,1/A,go,0,B,0/B,high,-2,,1"
    assert command(text, method="batch_q_learning") == "state,action,value/A,go,-1.0/B,low,-4.0/B,high,-2.0"
    assert command(text, "--policy", "--visits", method="batch_sarsa") == (
        "state,action,value,visits/A,go,-1.5,2/B,high,-2.0,1"
    )
    assert command(text, "--visits") == "state,value,visits/A,-1.5,2/B,-3.0,2"


def test_sarsa_reads_the_next_action(values):
    text = "s,a,r,sp,ap,done/B,0,2,,,1/B,1,4,,,1/A,0,0,B,1.0,0/A,1,0,B,,0/A,2,0,B,2,0"
    assert values(text, "batch_sarsa") == {("B", "0"): 2, ("B", "1"): 4, ("A", "0"): 2, ("A", "1"): 1.5}


def test_sarsa_says_what_it_left_out_for_a_next_action_without_a_value(saved):
    log = saved("s,a,r,terminal,timeout/A,go,0,0,0/B,wait,0,0,1/B,go,1,1,0")
    with pytest.warns(LogWarning) as notes:
        assert fit(log, "batch_sarsa", 0.9).dropna().to_dict() == {("B", "go"): 1}
    assert [str(note.message) for note in notes] == [
        "batch_sarsa could not use 2 of 3 rows: what follows them has no estimate",
        "no estimate for 2 pairs (('A', 'go'), ('B', 'wait')): the log stops there or soon after",
    ]


def test_advice_on_an_unknown_flag_says_which_way_round_it_must_be(values):
    with pytest.raises(InputError, match=r"not_done could.* true where the task ends \(invert"):
        values("s,r,sp,not_done/A,0,B,1/B,1,C,0")
