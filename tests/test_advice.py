"""A name from a paper or another library is answered with ours."""

import pytest

import jaxtd
from jaxtd import envs, learners


def refusal(tmp_path, env='name = "cliff_walking"', learner='name = "sarsa"', run=""):
    text = f"[env]\n{env}\n[learner]\n{learner}\n[run]\nseeds = 2\nepisodes = 2\n{run}"
    (tmp_path / "study.toml").write_text(text, "utf-8")
    with pytest.raises(jaxtd.InputError) as error:
        jaxtd.load_study(tmp_path / "study.toml")
    return str(error.value)


@pytest.mark.parametrize(
    ("table", "name", "advice"),
    [
        *[("learner", name, "mean 'watkins_q_lambda'") for name in ("q_lambda", "Q(λ)", "watkins")],
        *[("learner", name, "mean 'mc'") for name in ("monte_carlo", "MonteCarlo", "monte_carlos")],
        *[("learner", name, "mean 'q_learning'") for name in ("Q-learning", "qlearning", "q")],
        *[("learner", name, "`jaxtd fit`") for name in ("batch_td", "certainty-equivalence")],
        ("learner", "tdc", "mean 'gtd'"),
        ("learner", "TD(0)", "mean 'td0'"),
        ("learner", "double_q", "mean 'double_q_learning'"),
        ("learner", "dqn", "; use one of"),
        *[("env", name, 'gymnasium" and id = "FrozenLake-v1"') for name in ("FrozenLake-v1", "frozen_lake")],
        ("env", "Breakout-MinAtar", 'gymnax" and id = "Breakout-MinAtar"'),
        ("env", "CartPole-v1", "mean 'cart_pole'"),
        ("env", "cliff", "mean 'cliff_walking'"),
    ],
)
def test_a_parts_name(tmp_path, table, name, advice):
    assert advice in refusal(tmp_path, **{table: f'name = "{name}"'})


@pytest.mark.parametrize(
    ("owner", "key", "advice"),
    [
        *[("sarsa", key, "mean 'alpha'") for key in ("lr", "learning_rate", "step_size", "stepsize")],
        *[("sarsa", key, "mean 'sarsa_lambda', which takes 'lam'") for key in ("lam", "lambda", "lamda")],
        ("sarsa", "discount", "mean 'gamma'"),
        ("sarsa", "n", "mean 'n_step_sarsa'"),
        ("sarsa", "episodes", "'episodes' belongs to [run]"),
        ("sarsa", "tilings", 'belongs to values = { name = "tiles"'),
        ("sarsa", "temperature", 'belongs to policy = { name = "softmax"'),
        ("q_learning", "lam", "mean 'watkins_q_lambda'"),
        ("td0", "lam", "mean 'td_lambda'"),
        ("td_lambda", "lambda", "mean 'lam'"),
        ("n_step_td", "n_steps", "mean 'n'"),
        ("cliff_walking", "gamma", "'gamma' belongs to [learner]"),
        ("random_walk", "num_states", "mean 'states'"),
        *[("run", key, "mean 'seeds'") for key in ("num_seeds", "n_runs", "runs")],
        ("run", "n_episodes", "mean 'episodes'"),
        ("run", "max_steps", "mean 'max_episode_steps'"),
        ("run", "discount", "'gamma' belongs to [learner]"),
    ],
)
def test_a_key(tmp_path, owner, key, advice):
    table = "run" if owner == "run" else "env" if owner in envs.ENVS else "learner"
    name = "" if owner == "run" else f'name = "{owner}"'
    assert advice in refusal(tmp_path, **{table: f"{name}\n{key} = 1"})


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: learners.QLearning(lr=0.1), "'lr' for QLearning; did you mean 'alpha'"),
        (lambda: learners.Sarsa(lam=0.9), "mean 'SarsaLambda'"),
        (lambda: learners.TD0().replace(discount=0.9), "mean 'gamma'"),
        (lambda: envs.random_walk(n_states=7), "mean 'states'"),
        (lambda: envs.random_mdp(discount=0.5), "mean 'gamma'"),
        (lambda: jaxtd.sweep("random_walk", "td0", num_seeds=2, episodes=2), "mean 'seeds'"),
        (lambda: jaxtd.Study("random_walk", "td0", seeds=2, n_episodes=2), "Study; did you mean 'episodes'"),
        (lambda: jaxtd.run("random_walk", "td0", 0, num_steps=2), "mean 'steps'"),
        (lambda: jaxtd.run("FrozenLake-v1", "td0", 0, steps=2), "gymnasium"),
    ],
)
def test_a_keyword_in_python(call, advice):
    with pytest.raises(jaxtd.InputError, match=advice):
        call()
