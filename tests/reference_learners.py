"""Every learner as its textbook definition, in double precision, with no thought for speed.

Values are linear: `features` has a row for each state, and action values have a column of weights for each
action. Each function takes the episodes of a run and returns the weights after each of them.
"""

import itertools
from types import SimpleNamespace

import numpy as np


def episodes_of(transitions):
    """The finished episodes, each a list of steps with the fields of a transition."""
    columns = {name: column for name, column in transitions._asdict().items() if name != "clock"}
    episodes, steps = [], []
    for time in range(len(transitions.reward)):
        row = {name: column[time].tolist() for name, column in columns.items() if column is not None}
        unasked = {"cumulant": row["reward"], "discount": 1, "interest": 1}
        steps.append(SimpleNamespace(time=time, **unasked | row))
        if steps[-1].terminated or steps[-1].truncated:
            episodes.append(steps)
            steps = []
    return episodes


class Setup(SimpleNamespace):
    """A learner's parameters, with `features`, starting `weights` and `actions` (None for state values)."""

    def x(self, state, action=None):
        if self.actions is None:
            return self.features[state]
        return np.outer(self.features[state], np.eye(self.actions)[action])

    def here(self, step):
        return self.x(step.observation, step.action)

    def there(self, step):
        return self.x(step.next_observation, step.next_action) * (not step.terminated)

    def next_q(self, w, step):
        return self.features[step.next_observation] @ w * (not step.terminated)

    def toward(self, w, step, target):
        return w + self.alpha * (target - dot(w, self.here(step))) * self.here(step)


def dot(a, b):
    return np.sum(a * b)


def epsilon_greedy(q, epsilon, legal):
    legal = np.array(legal)
    greedy = legal & (q == q[legal].max())
    return epsilon * legal / legal.sum() + (1 - epsilon) * greedy / greedy.sum()


def sampled(p, w, step):
    return dot(w, p.there(step))


def greatest(p, w, step):
    return p.next_q(w, step)[step.next_legal].max()


def behaviour(p, q, legal):
    if p.policy is None:
        return epsilon_greedy(q, p.epsilon, legal)
    weights = np.exp(q / p.policy.temperature) * legal
    return weights / weights.sum()


def target(p, q, legal):
    epsilon = getattr(p, "target_epsilon", None)
    return behaviour(p, q, legal) if epsilon is None else epsilon_greedy(q, epsilon, legal)


def expected(p, w, step):
    q = p.next_q(w, step)
    return q @ target(p, q, step.next_legal)


def under_target_policy(p, w, step):
    return p.next_q(w, step) @ step.next_policy


def td_error(p, w, step, bootstrap=sampled):
    return step.cumulant + p.gamma * step.discount * bootstrap(p, w, step) - dot(w, p.here(step))


def n_step_return(p, steps, value_after):
    discounts = np.cumprod([1, *(p.gamma * step.discount for step in steps)])
    return discounts @ [*(step.cumulant for step in steps), value_after(steps[-1])]


def decays(p, episode):
    """Each step with γλ, where γ is the step before's."""
    return zip(episode, [0, *(p.gamma * step.discount * p.lam for step in episode)], strict=False)


def corrected_return(p, w, steps, lam=1):
    """Sutton & Barto's equation 7.13 for state values, and 7.16 for action values."""
    step, *later = steps
    gamma = p.gamma * step.discount
    if p.actions is None:
        after = sampled(p, w, step)
        after += lam * (corrected_return(p, w, later, lam) - after) if later else 0
        return step.ratio * (step.cumulant + gamma * after) + (1 - step.ratio) * dot(w, p.here(step))
    q = p.next_q(w, step)
    policy = target(p, q, step.next_legal) if hasattr(p, "target_epsilon") else step.next_policy
    if later:
        q[later[0].action] += lam * (corrected_return(p, w, later, lam) - q[later[0].action])
    return step.cumulant + gamma * q @ policy


def lambda_return(p, steps, value_after):
    shorter = sum(p.lam ** (n - 1) * n_step_return(p, steps[:n], value_after) for n in range(1, len(steps)))
    return (1 - p.lam) * shorter + p.lam ** (len(steps) - 1) * n_step_return(p, steps, value_after)


def under(p, w, bootstrap=sampled):
    return lambda step: bootstrap(p, w, step)


def by_episode(algorithm):
    """For an algorithm that takes nothing but its weights from one episode to the next."""

    def run(p, episodes, **options):
        after = itertools.accumulate(episodes, lambda w, e: algorithm(p, w, e, **options), initial=p.weights)
        return list(after)[1:]

    return run


@by_episode
def one_step(p, w, episode, bootstrap=sampled, weighted=False):
    for step in episode:
        w = w + p.alpha * (step.ratio if weighted else 1) * td_error(p, w, step, bootstrap) * p.here(step)
    return w


@by_episode
def n_step(p, w, episode, bootstrap=sampled):
    for time, step in enumerate(episode):
        w = p.toward(w, step, n_step_return(p, episode[time : time + p.n], under(p, w, bootstrap)))
    return w


@by_episode
def off_policy_returns(p, w, episode):
    for time, step in enumerate(episode):
        steps = episode[time : time + getattr(p, "n", len(episode))]
        w = p.toward(w, step, corrected_return(p, w, steps, getattr(p, "lam", 1)))
    return w


@by_episode
def monte_carlo(p, start, episode):
    w = start
    visits = [(step.observation, step.action if p.actions else None) for step in episode]
    for time, step in enumerate(episode):
        if p.visit == "every" or visits[time] not in visits[:time]:
            basis = start if p.update == "summed" else w
            w = w + p.toward(basis, step, n_step_return(p, episode[time:], under(p, basis))) - basis
    return w


@by_episode
def offline_lambda_return(p, start, episode):
    w = start
    for time, step in enumerate(episode):
        basis = start if p.update == "summed" else w
        w = w + p.toward(basis, step, lambda_return(p, episode[time:], under(p, basis))) - basis
    return w


@by_episode
def online_lambda_return(p, start, episode):
    """At each horizon, redo the episode so far with λ-returns cut there (Sutton & Barto, section 12.4)."""
    w, bootstraps = start, {}
    for horizon in range(1, len(episode) + 1):
        bootstraps[episode[horizon - 1].time] = sampled(p, w, episode[horizon - 1])
        w = start
        for time in range(horizon):
            goal = lambda_return(p, episode[time:horizon], lambda step: bootstraps[step.time])
            w = p.toward(w, episode[time], goal)
    return w


@by_episode
def backward_view(p, start, episode, watkins=False):
    w, z = start, 0 * start
    for step, decay in decays(p, episode):
        basis, x = start if p.update == "summed" else w, p.here(step)
        if watkins and epsilon_greedy(p.features[step.observation] @ basis, 0, step.legal)[step.action] == 0:
            z = 0 * z
        z = decay * z
        z = np.where(x != 0, x, z) if p.trace == "replacing" else z + x
        w = w + p.alpha * td_error(p, basis, step, greatest if watkins else sampled) * z
    return w


@by_episode
def off_policy_trace(p, w, episode, passes):
    """Each TD error reaches each earlier state, through the product of what the actions between let pass."""
    for time, step in enumerate(episode):
        z = sum(
            np.prod([p.gamma * between.discount * p.lam * passes(between) for between in episode[k:time]])
            * p.here(episode[k])
            for k in range(time + 1)
        )
        w = w + p.alpha * step.ratio * td_error(p, w, step) * z
    return w


@by_episode
def corrected_trace(p, w, episode, controls):
    """Munos and others' operator for action values, online: c is that of the action just taken."""
    z = 0 * w
    for step, decay in decays(p, episode):
        if controls:
            q = p.features[step.observation] @ w
            pi, b = (policy(p, q, step.legal)[step.action] for policy in (target, behaviour))
        else:
            pi, b = step.target_probability, step.target_probability / step.ratio
        c = {"retrace": min(1, pi / b), "tree_backup": pi, "importance": pi / b, "none": 1}[p.correction]
        x, z = p.here(step), decay * c * z
        z = np.where(x != 0, x, z) if p.trace == "replacing" else z + x
        w = w + p.alpha * td_error(p, w, step, expected if controls else under_target_policy) * z
    return w


def differential(p, episodes, bootstrap=sampled):
    w, average, after = p.weights, 0, []
    for episode in episodes:
        for step in episode:
            delta = td_error(p, w, step, bootstrap) - average
            w, average = w + p.alpha * delta * p.here(step), average + p.eta * p.alpha * delta
        after.append(w)
    return after


@by_episode
def emphatic(p, w, episode):
    z, follow_on, last = 0, 0, episode[0]
    for step, decay in decays(p, episode):
        follow_on = last.ratio * p.gamma * last.discount * follow_on + step.interest
        z = step.ratio * (decay * z + (p.lam * step.interest + (1 - p.lam) * follow_on) * p.here(step))
        w, last = w + p.alpha * td_error(p, w, step) * z, step
    return w


def gradient_td(p, episodes, gtd2=False):
    w, h, after = p.weights, 0 * p.weights, []
    for episode in episodes:
        z = 0
        for step, decay in decays(p, episode):
            x, delta = p.here(step), td_error(p, w, step)
            z = step.ratio * (decay * z + x)
            main = (h @ x) * x if gtd2 else delta * z
            w = w + p.alpha * (main - p.gamma * step.discount * (1 - p.lam) * (z @ h) * p.there(step))
            h = h + p.eta * p.alpha * (delta * z - (h @ x) * x - getattr(p, "beta", 0) * h)
        after.append(w)
    return after


def least_squares(p, episodes):
    a, b, after = p.ridge * np.eye(len(p.weights)), 0, []
    for episode in episodes:
        z = 0
        for step, decay in decays(p, episode):
            z = step.ratio * (decay * z + p.here(step))
            a, b = (
                a + np.outer(z, p.here(step) - p.gamma * step.discount * p.there(step)),
                b + z * step.cumulant,
            )
        after.append(np.linalg.solve(a, b))
    return after


def double_updates(p, selector, evaluator, step, is_expected):
    """The weights that a double learner may give `selector`: several, where a tie is broken at random."""
    q, other = p.next_q(selector, step), p.next_q(evaluator, step)
    if is_expected:
        futures = [other @ target(p, q, step.next_legal)]
    else:
        futures = other[epsilon_greedy(q, 0, step.next_legal) > 0]
    return [p.toward(selector, step, step.reward + p.gamma * future) for future in futures]


def _with(algorithm, **options):
    return lambda p, episodes: algorithm(p, episodes, **options)


REFERENCES = {
    "mc": monte_carlo,
    "mc_action_values": monte_carlo,
    "mc_control": monte_carlo,
    "td0": one_step,
    "sarsa": one_step,
    "off_policy_td0": _with(one_step, weighted=True),
    "td_action_values": _with(one_step, bootstrap=under_target_policy),
    "q_learning": _with(one_step, bootstrap=greatest),
    "afterstate_learning": _with(one_step, bootstrap=greatest),
    "expected_sarsa": _with(one_step, bootstrap=expected),
    "n_step_td": n_step,
    "n_step_sarsa": n_step,
    "n_step_tree_backup": off_policy_returns,
    "lambda_return": offline_lambda_return,
    "td_lambda": backward_view,
    "sarsa_lambda": backward_view,
    "watkins_q_lambda": _with(backward_view, watkins=True),
    "true_online_td_lambda": online_lambda_return,
    "true_online_sarsa_lambda": online_lambda_return,
    "off_policy_td_lambda": _with(off_policy_trace, passes=lambda step: step.ratio),
    "tree_backup": _with(off_policy_trace, passes=lambda step: step.target_probability),
    "vtrace": _with(off_policy_trace, passes=lambda step: min(step.ratio, 1)),
    "emphatic_td": emphatic,
    "gtd": gradient_td,
    "gtd2": _with(gradient_td, gtd2=True),
    "tdrc": gradient_td,
    "lstd": least_squares,
    "td": one_step,
    "n_step_expected_sarsa": _with(n_step, bootstrap=expected),
    "expected_sarsa_lambda": _with(corrected_trace, controls=True),
    "td_lambda_action_values": _with(corrected_trace, controls=False),
    "differential_td": differential,
    "differential_sarsa": differential,
    "differential_q_learning": _with(differential, bootstrap=greatest),
}
