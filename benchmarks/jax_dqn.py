"""DQN's update in JAX, as one jitted scan: draw a batch, double targets, Huber loss, Adam."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

TARGET_EVERY = 100


def build(replay, sizes, batch, updates, *, flat, unroll, alpha=1e-3, gamma=0.99):
    """A compiled function from a seed to the last losses. `flat` keeps the weights in one array."""
    seen, action, reward, following, discount = map(jnp.asarray, replay)
    dice = np.random.default_rng(0)
    start = [
        (jnp.asarray(dice.uniform(-1, 1, (a, b)) * np.sqrt(6 / a), jnp.float32), jnp.zeros(b))
        for a, b in pairwise(sizes)
    ]
    start, unpack = ravel_pytree(start) if flat else (start, lambda weights: weights)

    def q(weights, rows):
        *hidden, (matrix, biases) = unpack(weights)
        for each, offset in hidden:
            rows = jax.nn.relu(rows @ each + offset)
        return rows @ matrix + biases

    def of(values, actions):
        return (values * jax.nn.one_hot(actions, sizes[-1])).sum(axis=1)

    def loss(weights, rows, actions, targets):
        miss = of(q(weights, rows), actions) - targets
        return jnp.where(abs(miss) < 1, miss * miss / 2, abs(miss) - 0.5).mean()

    def update(target, carry, drawn):
        weights, first, second, count = carry
        after = following[drawn]
        future = of(q(target, after), q(weights, after).argmax(axis=1))
        targets = reward[drawn] + gamma * discount[drawn] * future
        value, gradient = jax.value_and_grad(loss)(weights, seen[drawn], action[drawn], targets)
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradient)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradient)
        step = alpha * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        weights = jax.tree.map(
            lambda w, m, v: w - step * m / (jnp.sqrt(v) + 1e-8), weights, first, second
        )
        return (weights, first, second, count + 1), value

    def stretch(carry, key):
        drawn = jax.random.randint(key, (TARGET_EVERY, batch), 0, len(seen))
        return jax.lax.scan(lambda *each: update(carry[0], *each), carry, drawn, unroll=unroll)

    @jax.jit
    def train(seed):
        zeros = jax.tree.map(jnp.zeros_like, start)
        keys = jax.random.split(jax.random.key(seed, impl="rbg"), updates // TARGET_EVERY)
        return jax.lax.scan(stretch, (start, zeros, zeros, 1.0), keys)[1][-1]

    return train
