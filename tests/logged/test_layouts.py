"""Logs that mark resets, time limits and rewards in each of the field's ways. A slash is a line break."""

import functools
import io
import itertools

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose

from jaxtd import envs, exact, learners, replay
from jaxtd.checks import InputError
from jaxtd.logged import LogWarning, batch_mc, batch_q_learning, batch_td, fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxtd.logged.LogWarning")

HEADER = "state,reward,next_state,terminated,truncated"
LAKE = {"id": "FrozenLake-v1", "desc": ["SFF", "FSH", "FFG"], "max_episode_steps": 5}
ENVS, GAMMA = 4, 0.9


def table(text):
    return pd.read_csv(io.StringIO(text.replace("/", "\n")))


def values(log, gamma=0.5, method="batch_td", **options):
    return fit(table(log) if isinstance(log, str) else log, method, gamma, **options).dropna().to_dict()


@functools.cache
def lake_log(mode):
    """Random play in a vector environment, a row for each environment at each step."""
    vector = gymnasium.make_vec(
        **LAKE,
        num_envs=ENVS,
        vectorization_mode="sync",
        vector_kwargs={"autoreset_mode": AutoresetMode[mode]},
    )
    rng, (state, _), steps = np.random.default_rng(0), vector.reset(seed=0), []
    for _ in range(5000):
        action = rng.integers(4, size=ENVS)
        reached, reward, terminated, truncated, _ = vector.step(action)
        steps.append(np.column_stack([range(ENVS), state, action, reward, reached, terminated, truncated]))
        state = reached
        if mode == "DISABLED" and (terminated | truncated).any():
            state, _ = vector.reset(options={"reset_mask": terminated | truncated})
    return pd.DataFrame(
        np.vstack(steps).astype(int), columns=["env", "state", "action", *HEADER.split(",")[1:]]
    )


@functools.cache
def lake_values():
    moves, rewards = np.zeros((9, 9)), np.zeros(9)
    for state, actions in gymnasium.make(**LAKE).unwrapped.P.items():
        for chance, reached, reward, ends in itertools.chain(*actions.values()):
            moves[state, reached] += chance / 4 * (not ends)
            rewards[state] += chance / 4 * reward
    return dict(enumerate(np.linalg.solve(np.eye(9) - GAMMA * moves, rewards)))


def numbered(log):
    done = log.terminated | log.truncated
    return log.assign(episode=ENVS * (done.groupby(log.env).cumsum() - done) + log.env)


@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP", "DISABLED"])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda log: log, id="whole"),
        pytest.param(lambda log: log.drop(columns="env"), id="no env"),
        pytest.param(lambda log: numbered(log).drop(columns="env"), id="episodes"),
        pytest.param(lambda log: log.drop(columns="next_state"), id="no next_state"),
    ],
)
def test_a_vector_environment_gives_the_exact_values(mode, change):
    found = values(change(lake_log(mode)), GAMMA)
    assert found == pytest.approx({s: lake_values()[s] for s in (0, 1, 2, 3, 4, 6, 7)}, abs=0.035)
    if mode == "SAME_STEP":  # These are the same steps, so there is little noise between them.
        assert found == pytest.approx(values(lake_log("DISABLED"), GAMMA), abs=0.003)


@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP", "DISABLED"])
@pytest.mark.parametrize("reached", [["next_state"], []])
@pytest.mark.parametrize(
    "marks", ["done", "terminated", "episode", "episode terminated", "episode truncated"]
)
def test_a_log_with_fewer_marks_is_right_or_asks_for_its_limit(mode, reached, marks):
    log = numbered(lake_log(mode)).eval("done = terminated | truncated")
    log = log[["env", "state", "reward", *reached, *marks.split()]]
    expected = pytest.approx({s: lake_values()[s] for s in (0, 1, 2, 3, 4, 6, 7)}, abs=0.05)
    if (mode, reached, marks) == ("SAME_STEP", ["next_state"], "episode"):
        with pytest.raises(InputError, match=r"--layout plain .* or --layout same_step"):
            values(log, GAMMA)
        assert values(log, GAMMA, max_episode_steps=5, layout="same_step") == expected
        return
    assert values(log, GAMMA, max_episode_steps=5) == expected
    shows_last_states = mode == "NEXT_STEP" or (mode == "DISABLED" and reached)
    shows_gaps = mode == "DISABLED" and reached
    if " " in marks or (marks == "episode" and shows_last_states) or (marks == "terminated" and shows_gaps):
        assert values(log, GAMMA) == expected
    else:
        with pytest.raises(InputError, match="--max-episode-steps 5 "):
            values(log, GAMMA)


def test_cuts_that_only_the_episode_shows_still_spend_a_row_on_the_reset():
    rows = "/{0},A,1,B,0/{0},B,1,B,0/{0},B,1,B,0/{1},B,0,A,0"
    text = "episode,state,reward,next_state,terminated" + "".join(rows.format(n, n + 1) for n in range(20))
    assert values(text, 0.9) == pytest.approx({"A": 10, "B": 10})


def test_an_episode_may_end_on_the_step_at_which_it_is_cut():
    assert values("s,r,sp,done,timeout/B,1,Z,1,0/A,0,B,0,0/B,1,Z,1,1") == {"A": 0.5, "B": 1}


@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
def test_environments_that_take_turns_unnamed_are_noticed(mode):
    log = lake_log(mode).drop(columns="next_state")
    with pytest.raises(InputError, match="--column env=NAME"):
        values(log.drop(columns="env"))
    alone = log[log.env == 0]
    assert values(alone.drop(columns="env")) == values(alone)
    repeated = pd.concat([alone[: np.flatnonzero(alone.truncated)[1] + 1]] * 100)
    assert values(repeated.drop(columns="env"), layout="plain") == values(repeated, layout="plain")


@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
def test_shuffled_rows_with_resets_are_refused(mode):
    shuffled = lake_log(mode).drop(columns="env").sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="--layout same_step"):
        values(shuffled)
    with pytest.raises(InputError, match="expected a reset"):
        values(shuffled, layout="next_step")


def test_shuffled_rows_serve_where_no_row_is_spent_on_a_reset():
    for mode, options in ("DISABLED", {}), ("SAME_STEP", {"layout": "same_step"}):
        shuffled = lake_log(mode).sample(frac=1, random_state=0)
        assert values(shuffled, **options) == pytest.approx(values(lake_log(mode)))


def test_the_step_spent_on_a_reset_is_no_transition():
    with pytest.warns(LogWarning, match="--layout next_step"):
        found = values(HEADER + "/A,0,B,0,0/B,1,end,1,0/end,0,A,0,0/A,0,B,0,1/B,0,A,0,0" * 4)
    assert found == pytest.approx({"A": 0.5, "B": 1})


@pytest.mark.parametrize(("episodes", "copies"), [(2, 1), (10, 1), (4, 3)])
@pytest.mark.parametrize("first_reward", [0, 1])
def test_a_time_out_that_shows_the_reset_does_not_lead_there(episodes, copies, first_reward):
    log = table(HEADER + f"/A,{first_reward},B,0,0/B,1,B,0,0/B,1,A,0,1" * episodes)
    assert values(log.loc[log.index.repeat(copies)], 0.9)["B"] == pytest.approx(10)


@pytest.fixture(scope="module")
def one_state():
    """It pays 1 and ends one time in ten, and is cut at 5 steps. The episodes have just those shares."""
    lengths = np.random.default_rng(0).permutation(np.repeat([1, 2, 3, 4, 5, 6], [100, 90, 81, 73, 66, 590]))
    step, length = np.array([(t, n) for n in lengths for t in range(1, min(n, 5) + 1)]).T
    columns = "A", 1, "A", step == length, (step == 5) & (length == 6)
    return pd.DataFrame(dict(zip(HEADER.split(","), columns, strict=True)))


@pytest.mark.parametrize("absent", [[], ["next_state"]])
@pytest.mark.parametrize(
    ("method", "options", "error"),
    [
        ("batch_td", {}, 0.02),
        ("lstd", {"lam": 0.9}, 0.02),
        ("lstd", {"features": {"A": [2]}}, 0.02),
        ("batch_q_learning", {}, 0.02),
        ("batch_sarsa", {}, 0.02),
        ("td_lambda", {"alpha": 0.02}, 0.7),
    ],
)
def test_a_cut_row_is_known_not_to_have_ended(one_state, absent, method, options, error):
    found = fit(one_state.drop(columns=absent).assign(action=0), method, 1, **options)
    assert found.item() == pytest.approx(10, abs=error)


@pytest.mark.parametrize("absent", [[], ["next_state"]])
def test_done_alone_needs_the_limit(one_state, absent):
    log = one_state.assign(done=one_state.terminated | one_state.truncated)
    log = log.drop(columns=["terminated", "truncated", *absent])
    with pytest.raises(InputError, match="--max-episode-steps 5"):
        values(log, 1)
    assert values(log, 1, max_episode_steps=5)["A"] == pytest.approx(10, abs=0.02)
    assert values(log, 1, max_episode_steps=6)["A"] == pytest.approx(len(log) / 1000)


def test_monte_carlo_leaves_out_long_episodes_only_if_asked(one_state):
    with pytest.raises(InputError, match=r"590 of 1,000 episodes .* --truncated drop"):
        values(one_state, 1, "batch_mc")
    assert values(one_state, 1, "batch_mc", truncated="drop")["A"] == pytest.approx(2.25, abs=0.01)


ARRIVALS = "/1,A,{0},0,1/1,B,0,0,0/1,end,0,1,0/2,B,{0},0,1/2,end,1,1,0"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("episode,state,reward,terminated,is_first" + ARRIVALS.format(""), {}),
        ("episode,state,reward,is_terminal,is_first" + ARRIVALS.format(0), {}),
        ("episode,state,reward,terminated,is_first" + ARRIVALS.format(0), {"layout": "arrival"}),
        ("episode,state,reward/1,A,/1,B,0/1,end,0/2,B,/2,end,1", {}),
        ("state,reward,done/A,,/B,0,0/end,0,1/B,,/end,1,1", {}),
    ],
)
def test_rewards_on_the_row_of_arrival(text, options):
    assert values(text, **options) == pytest.approx({"A": 0.25, "B": 0.5})


def test_a_first_reward_of_zero_may_be_meant_either_way():
    text = "episode,state,reward,terminated,is_first" + ARRIVALS.format(0)
    with pytest.raises(InputError, match=r"--layout plain .* or --layout arrival"):
        values(text)
    assert values(text, layout="plain") == pytest.approx({"A": 0.125, "B": 0.25, "end": 0.5})


@pytest.mark.parametrize("rows", ["A,go,,/B,on,0,0/end,,1,1", "A,,,/B,go,0,0/end,on,1,1"])
def test_an_empty_action_shows_where_the_others_stand(rows):
    assert values(f"s,a,r,done/{rows}", method="batch_sarsa") == {("A", "go"): 0.5, ("B", "on"): 1}


def test_actions_that_could_stand_on_either_row_are_refused():
    with pytest.raises(InputError, match="leave empty"):
        values("s,a,r,done/A,go,,/B,on,0,0/end,go,1,1", method="batch_sarsa")


def test_a_replay_is_a_log():
    walk = envs.random_walk()
    steps = replay(walk, learners.TD0(), episodes=1000, max_episode_steps=6).transitions
    assert_allclose(batch_td(steps), exact.state_values(walk), atol=0.05)
    assert_allclose(batch_q_learning(steps, 1).value.max(), 5 / 6, atol=0.2)
    with pytest.raises(InputError, match="cut off"):
        batch_mc(steps)
