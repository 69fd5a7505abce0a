"""Update rules, scalings and Stream Q(λ), step for step against plain NumPy in double precision."""

import jax
import numpy as np
import optax
import pytest
from feeding import ACTIONS, GAMMA, STATES, experience, feed, task
from numpy.testing import assert_allclose
from reference_learners import episodes_of

import jaxtd
from jaxtd import Agent, InputError, Space, envs, learners
from jaxtd.learners import TIDBD, ObGD
from jaxtd.values import Features


def obgd(rule, alpha, delta, z, x, kept):
    return alpha * delta * z / max(1, alpha * rule.kappa * max(1, abs(delta)) * np.abs(z).sum())


def tidbd(rule, alpha, delta, z, x, kept):
    h = kept.get("h", 0)
    kept["beta"] = kept.get("beta", np.log(alpha)) + rule.theta * delta * x * h
    a = np.exp(kept["beta"])
    kept["h"] = h * np.maximum(0, 1 - a * x * z) + a * delta * z
    return a * delta * z


@pytest.mark.parametrize(
    ("rule", "reference"),
    [(ObGD(kappa=3), obgd), (TIDBD(theta=0.3), tidbd)],
    ids=lambda value: getattr(value, "__name__", repr(value)),
)
@pytest.mark.parametrize(
    ("lam", "states", "dense"), [(None, STATES, False), (0.6, STATES, True), (0.6, 500, False)]
)
def test_a_rule_is_its_definition_with_or_without_a_trace(rule, reference, lam, states, dense):
    features = np.eye(states) + dense * 0.5 * np.roll(np.eye(states), 1, axis=1)
    options = {"alpha": 0.15, "optimizer": rule, "values": Features(matrix=features) if dense else "table"}
    learner = learners.TD0(**options) if lam is None else learners.TDLambda(lam=lam, **options)
    w, kept, wanted = np.zeros(states), {}, []
    for episode in episodes_of(experience()):
        z = 0
        for t in episode:
            x, next_x = features[t.observation], features[t.next_observation] * (not t.terminated)
            z = GAMMA * (lam or 0) * z + x
            w = w + reference(rule, 0.15, t.reward + GAMMA * w @ next_x - w @ x, z, x, kept)
            wanted.append(w)
    assert_allclose(
        feed(learner, experience(), Space(num_states=states, num_actions=ACTIONS)), wanted, atol=2e-5
    )


@pytest.mark.parametrize("factory", [optax.rprop, optax.inject_hyperparams(optax.adam)])
def test_an_optimizer_that_keeps_its_learning_rate_learns_and_takes_no_schedule(factory):
    learner = learners.TD0(alpha=0.01, optimizer=jaxtd.optimizer(factory))
    assert np.abs(feed(learner, experience())[-1]).max() > 0.05
    with pytest.raises(InputError, match="ignore its schedule"):
        learner.replace(alpha="1/t").check(task().space)


class Squashed(learners.UpdateRule):
    lazy = True

    def update(self, numbers, alpha, error, trace, gradient):
        return alpha * jax.numpy.tanh(error * trace), numbers


class Planning(learners.TD0):
    def learn(self, state, t, rng):
        return super().learn(super().learn(state, t, rng), t, rng)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Squashed, "is not lazy"),
        (lambda: learners.GTD(optimizer="obgd"), "of the form δ z"),
        (lambda: learners.TD0(scale_observations=True), "is for vectors"),
        (lambda: learners.DifferentialTD(scale_rewards=True), "leave out scale_rewards"),
        (lambda: learners.TD0(scale_rewards=True, initial_value=1), "initial_value must be 0"),
        (lambda: Planning(scale_rewards=True), "once for each step"),
    ],
)
def test_what_could_not_take_effect_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make().check(task().space)


@pytest.mark.parametrize("kind", [learners.NStepTD, learners.DoubleQLearning])
def test_scaled_rewards_give_the_same_weights_in_any_unit_and_predictions_in_the_tasks(kind):
    start, t = Agent.start(kind(scale_rewards=True), task()), experience()
    usual, larger = start.feed(t), start.feed(t._replace(reward=1024 * t.reward))
    jax.tree.map(assert_allclose, larger.weights, usual.weights)
    assert_allclose(larger.predict(0), 1024 * usual.predict(0))


@pytest.mark.parametrize("kind", [learners.QLearning, learners.DoubleQLearning])
def test_a_td_error_between_steps_is_in_the_tasks_units(kind):
    agent, t = Agent.start(kind(scale_rewards=True), task()).feed(experience()), experience()
    t = jax.tree.map(lambda column: column[0], t._replace(terminated=0 * t.terminated > 0))
    best = agent.predict(t.next_observation)[t.next_legal].max()
    expected = t.reward + agent.learner.gamma * best - agent.predict(t.observation)[t.action]
    assert_allclose(agent.learner.td_error(agent.state, t), expected, rtol=1e-5)


def test_an_agent_goes_on_from_a_run_only_with_its_scales():
    car, learner = envs.mountain_car(), learners.TD0(values="mlp", alpha=0.01, gamma=0.9)
    learner = learner.replace(scale_observations=True, scale_rewards=True)

    class AtTheFoot(jaxtd.Metric):
        def measure(self, snapshot, reference):
            return snapshot.learner.predict(snapshot.state, np.array([-0.5, 0.0], np.float32))

    run = jaxtd.run(car, learner, steps=200, metrics=[AtTheFoot()])
    agent = Agent.start(learner, car, weights=run.weights, scales=run.scales)
    assert_allclose(agent.predict([-0.5, 0.0]), run.records["atthefoot"][-1], rtol=1e-5)
    with pytest.raises(InputError, match=r"scales=run\.scales"):
        Agent.start(learner, car, weights=run.weights)


@pytest.mark.parametrize("backup", [learners.Expected, learners.DoubleExpected])
def test_a_target_policy_sees_scaled_values_in_the_tasks_units(backup):
    def weights(unit):
        target = learners.Softmax(temperature=0.1 * unit)
        learner = learners.TD(policy="epsilon_greedy", backup=backup(target=target), scale_rewards=True)
        t = experience()
        return Agent.start(learner, task()).feed(t._replace(reward=unit * t.reward)).weights

    jax.tree.map(assert_allclose, weights(1024), weights(1))


def forward(weights, inputs):
    """The action values of a network with layer norm and leaky units, and each one's gradient."""
    layers, kept = weights["hidden"], []
    for layer in layers:
        sums = inputs @ layer["weight"] + layer["bias"]
        spread = np.sqrt(sums.var() + 1e-5)
        normal = (sums - sums.mean()) / spread
        slope = np.where(normal >= 0, 1, 0.01)
        kept.append((inputs, normal, spread, slope))
        inputs = slope * normal
    q = inputs @ weights["last"]["weight"] + weights["last"]["bias"]

    def gradient(action):
        chosen, hidden = np.eye(len(q))[action], []
        back = weights["last"]["weight"] @ chosen
        for layer, (below, normal, spread, slope) in zip(layers[::-1], kept[::-1], strict=True):
            back = back * slope
            back = (back - back.mean() - normal * (back * normal).mean()) / spread
            hidden.insert(0, {"weight": np.outer(below, back), "bias": back})
            back = layer["weight"] @ back
        return {"hidden": hidden, "last": {"weight": np.outer(inputs, chosen), "bias": chosen}}

    return q, gradient


def standardised(observation, earlier):
    seen = np.array([*earlier, observation])
    return (observation - seen.mean(axis=0)) / (seen.std(axis=0) if earlier else 1)


def test_stream_q_lambda_is_its_definition():
    learner, cart = learners.StreamQLambda(gamma=0.99), envs.cart_pole()
    transitions = jaxtd.replay(cart, learners.TD0(), episodes=6, metrics="episode_length").transitions
    agent = Agent.start(learner, cart)
    w = jax.tree.map(lambda leaf: np.array(leaf, float), agent.weights)
    observations, sums, cuts = [], [], 0
    for episode in episodes_of(transitions):
        z, u = jax.tree.map(np.zeros_like, w), 0
        for t in episode:
            sums.append(u := 0.99 * u + t.reward)
            q, gradient = forward(w, standardised(t.observation, observations))
            next_q, _ = forward(w, standardised(t.next_observation, observations))
            delta = t.reward / (np.std(sums) or u) + 0.99 * next_q.max() * (not t.terminated) - q[t.action]
            decay = 0.99 * 0.8 * (q[t.action] == q.max())
            z = jax.tree.map(lambda z, x, decay=decay: decay * z + x, z, gradient(t.action))
            step = delta / max(
                1, 2 * max(1, abs(delta)) * sum(np.abs(leaf).sum() for leaf in jax.tree.leaves(z))
            )
            w = jax.tree.map(lambda w, z, step=step: w + step * z, w, z)
            observations.append(t.observation)
            cuts += decay == 0
    assert 5 < cuts < len(sums) - 5
    jax.tree.map(
        lambda ours, theirs: assert_allclose(ours, theirs, atol=1e-4), agent.feed(transitions).weights, w
    )


def test_a_rule_that_takes_a_norm_sees_all_of_a_networks_weights():
    class Bounded(learners.UpdateRule):
        def update(self, numbers, alpha, error, trace, gradient):
            size = 2 * alpha * jax.numpy.maximum(1, abs(error)) * abs(trace).sum()
            return alpha * error * trace / jax.numpy.maximum(1, size), numbers

    own, built_in = (
        jaxtd.run("random_walk", learners.TDLambda(values="mlp", alpha=1, optimizer=rule), steps=50).weights
        for rule in (Bounded(), "obgd")
    )
    jax.tree.map(lambda ours, theirs: assert_allclose(ours, theirs, atol=1e-5), own, built_in)
