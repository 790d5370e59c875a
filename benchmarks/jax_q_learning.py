"""Tabular Q-learning in JAX, tuned for a CPU core: jit, vmap, scan, random numbers in blocks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Variant(NamedTuple):
    """The choices that decide JAX's speed. The benchmark tries them all and keeps the fastest."""

    lanes: int  # Runs under one vmap; groups of them follow one another.
    unroll: int
    carries_row: bool  # The current row of Q is carried from step to step, not read again.


BLOCK = 1000  # Steps whose random numbers are drawn at once.


def dense_tables(model):
    """The model padded to equally likely outcomes, which is the cheapest form to sample."""
    width = int(model.counts.max())
    assert np.allclose(model.probability * np.repeat(model.counts, model.counts), 1)
    assert (width % model.counts == 0).all()
    outcome = model.offsets[:-1, None] + np.arange(width) % model.counts[:, None]
    # One gather gives the next state and whether it ends the episode.
    packed = model.next_state[outcome].astype(np.int32) * 2 + model.terminated[outcome]
    rewards = model.reward[outcome].astype(np.float32)
    starts = np.flatnonzero(model.start).astype(np.int32)
    return jnp.asarray(packed.ravel()), jnp.asarray(rewards.ravel()), jnp.asarray(starts), width


def build(world, *, runs, steps, alpha, epsilon, gamma, variant):
    """A compiled function from a seed to (runs, states, actions) Q-tables, in float32."""
    packed, rewards, starts, width = dense_tables(world.model)
    n_states, n_actions, limit = world.states.size, world.actions.size, world.episode_cap

    def take(array, index):
        return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def step(carry, noise):
        q, state, age, row = carry
        floor, tie_break, slip, start = noise
        row = row if variant.carries_row else take(q, state)
        # Exploring lowers the floor, so that one argmax over noise serves both cases.
        action = jnp.argmax(jnp.where(row >= row.max() - floor, tie_break, -1))
        outcome = (state * n_actions + action) * width + slip
        code = take(packed, outcome)
        following, ended = code >> 1, (code & 1).astype(bool)
        target = take(rewards, outcome) + gamma * jnp.where(ended, 0, take(q, following).max())
        q = q.at[state, action].add(
            alpha * (target - take(row, action)),
            mode="promise_in_bounds",
            unique_indices=True,
            wrap_negative_indices=False,
        )
        over = ended | (age + 1 >= limit)
        state = jnp.where(over, start, following)
        row = take(q, state) if variant.carries_row else carry[3]
        return (q, state, jnp.where(over, 0, age + 1), row), None

    def draw(key, shape):
        first, second = jax.random.bits(key, (2, *shape), jnp.uint32)
        floor = jnp.where((first & 0xFFFF) < epsilon * 65536, jnp.inf, 0).astype(jnp.float32)
        slip = (((first >> 16) * width) >> 16).astype(jnp.int32)
        start = take(starts, (((second >> 16) * len(starts)) >> 16).astype(jnp.int32))
        odd = jnp.asarray(
            np.random.default_rng(0).integers(2**31, size=n_actions) * 2 + 1, "uint32"
        )
        return floor, ((second[..., None] * odd) >> 8).astype(jnp.int32), slip, start

    shape = () if variant.lanes == 1 else (variant.lanes,)
    stepper = jax.vmap(step) if shape else step

    def block(carry, key):
        return jax.lax.scan(stepper, carry, draw(key, (BLOCK, *shape)), unroll=variant.unroll)

    def group(key):
        q = jnp.zeros((*shape, n_states, n_actions), jnp.float32)
        carry = q, jnp.full(shape, starts[0]), jnp.zeros(shape, jnp.int32), q[..., 0, :]
        return jax.lax.scan(block, carry, jax.random.split(key, steps // BLOCK))[0][0]

    @jax.jit
    def train(seed):
        keys = jax.random.split(jax.random.key(seed), runs // variant.lanes)
        return jax.lax.map(group, keys).reshape(runs, n_states, n_actions)

    return train
