"""Programs that are kept between processes."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest

import jaxtd
from jaxtd.engine import executables, provenance, store
from jaxtd.learners import policies

KEY = "a" * 40
SCRIPT = """
import json, sys
import jax, numpy as np
compiled = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: compiled.append(name))
import jaxtd

BONUS = np.zeros(5000, np.float32)
BONUS[2500] = float(sys.argv[1])

class Bonus(jaxtd.learners.TD0):
    def learn(self, state, t, rng):
        return super().learn(state, t._replace(reward=t.reward + jax.numpy.sum(BONUS * t.reward)), rng)

learner = Bonus(alpha=0.5) if BONUS.any() else jaxtd.learners.TD0(alpha=0.5)
weights = jaxtd.sweep("random_walk", learner, seeds=2, episodes=3, keep="weights").dataset["weights"]
print(json.dumps([sum("backend_compile" in name for name in compiled), float(weights.sum())]))
"""


@pytest.fixture
def folder(tmp_path):
    before = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield store._folder()
    jax.config.update("jax_compilation_cache_dir", before)


def test_another_process_compiles_nothing_until_its_code_or_ours_is_edited(tmp_path):
    shutil.copytree(Path(jaxtd.__file__).parent, tmp_path / "jaxtd")
    (tmp_path / "script.py").write_text(SCRIPT)
    variables = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    variables |= {"HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}

    def run(bonus):
        command = [sys.executable, tmp_path / "script.py", str(bonus)]
        return json.loads(subprocess.check_output(command, env=variables))

    compiled, plain = run(0)
    assert compiled > 0
    assert run(0) == [0, plain]
    # The edit is to one entry of a large constant.
    assert [run(bonus)[1] for bonus in (1, 2)] == pytest.approx([2 * plain, 3 * plain])
    source = tmp_path / "jaxtd" / "envs" / "finite.py"
    source.write_text(source.read_text().replace(">> 1), reward,", ">> 1), 4 * reward,"))
    assert run(0)[1] == pytest.approx(4 * plain)


@pytest.mark.parametrize(
    ("holder", "name", "value"),
    [
        (jax, "__version__", "9.9"),
        (jaxlib, "__version__", "9.9"),
        (provenance, "processor", lambda: ("another",)),
        (policies.EpsilonGreedy, "sample", lambda *_: 0),
        (jaxtd.envs.finite, "LONG_ROW", 3),
    ],
)
def test_a_key_changes_with_versions_processors_and_patches(monkeypatch, holder, name, value):
    provenance.look_again()
    before = provenance.recipe_key("anything")
    with monkeypatch.context() as patch:
        patch.setattr(holder, name, value)
        provenance.look_again()
        assert provenance.recipe_key("anything") != before
    provenance.look_again()
    assert provenance.recipe_key("anything") == before


def test_a_key_changes_with_the_settings_of_jax():
    before = provenance.recipe_key("anything")
    with jax.default_matmul_precision("bfloat16"):
        assert provenance.recipe_key("anything") != before


def test_a_damaged_entry_is_missing_until_it_is_written_again(folder):
    store.save(KEY, list(range(100)))
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-5])
    assert store.load(KEY) is None
    store.save(KEY, "again")
    assert store.load(KEY) == "again"


def test_the_least_recently_used_entries_go_and_no_other_file(folder, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 25_000)
    (folder / "notes.txt").write_bytes(bytes(50_000))
    for age, letter in enumerate("ab"):
        store.save(letter * 40, os.urandom(10_000))
        os.utime(folder / f"{letter * 40}.jaxtd", (age, age))
    store.load("a" * 40)
    store.save("c" * 40, os.urandom(10_000))
    assert sorted(path.name[0] for path in folder.iterdir()) == ["a", "c", "n"]


def test_readers_never_see_half_an_entry(folder):
    def write_and_read(number):
        store.save(KEY, np.full(100_000, number))
        return np.ptp(store.load(KEY))

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(write_and_read, range(40)))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_trusted(folder):
    store.save(KEY, "ours")
    assert folder.stat().st_mode & 0o077 == 0
    folder.chmod(0o777)
    with pytest.warns(UserWarning, match="other users can write there"):
        assert store.load(KEY) is None


def test_it_can_be_turned_off(folder):
    jax.config.update("jax_enable_compilation_cache", False)
    try:
        store.save(KEY, "anything")
    finally:
        jax.config.update("jax_enable_compilation_cache", True)
    assert not list(folder.iterdir())


@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray])
@pytest.mark.parametrize(
    "within",
    [
        lambda function: function,
        jax.jit,
        jax.checkpoint,
        lambda function: lambda x: jax.lax.cond(x[0] > 0, function, jnp.zeros_like, x),
        lambda function: lambda x: jax.lax.fori_loop(0, 1, lambda _, x: jax.jit(function)(x), x),
    ],
)
def test_programs_that_differ_in_one_entry_of_a_large_constant_are_kept_apart(folder, within, kind):
    def total(entry):
        table, ones = kind(np.float32(entry) * (np.arange(5000) == 2500)), jnp.ones(5000)
        traced = jax.jit(lambda x: [within(lambda x: x * table)(x)]).trace(ones)
        return executables.compile_traced(traced, {}, jax.devices()[0]).call(ones)[0].sum()

    assert [total(1), total(2), total(1)] == [1, 2, 1]


def test_a_program_with_a_callback_is_never_stored():
    traced = jax.jit(lambda x: [jax.pure_callback(np.sin, jax.typeof(x), x)]).trace(jnp.ones(3))
    assert executables.compile_traced(traced, {}, jax.devices()[0]).key is None


def test_only_a_retired_option_is_lost(folder, monkeypatch):
    traced, tried = jax.jit(lambda x: [x + 1]).trace(jnp.ones(3)), []
    compile_ = jax.stages.Lowered.compile
    monkeypatch.setattr(
        jax.stages.Lowered, "compile", lambda *given: tried.append(given[1]) or compile_(*given)
    )
    kept = {"xla_backend_optimization_level": 2}
    with pytest.warns(UserWarning, match="has no option xla_retired"):
        executable = executables.compile_traced(traced, kept | {"xla_retired": True}, jax.devices()[0])
    assert tried[-1] == kept
    np.testing.assert_array_equal(executable.call(jnp.ones(3))[0], 2)
