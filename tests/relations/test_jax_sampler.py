import numpy as np
import pytest

from tests.relations.presets import call_each, preset

jax = pytest.importorskip("jax")


@pytest.fixture(autouse=True)
def quick_compilation():
    """Compiling is nearly all of these tests' time."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def test_hmc_and_the_flow_sample_the_same_posterior_as_importance_sampling():
    with preset("jax_sampler") as module:
        results = call_each(
            module.study, chains="64", steps="25", proposals="300", flow=module.FLOW
        )
        wide = 2 * np.asarray(module._draws(300).normal)
        log_posteriors = np.asarray(module.evaluate(module._data(), wide), np.float64)

    log_weights = (log_posteriors + 0.5 * ((wide / 2) ** 2).sum(axis=-1)).ravel()
    weights, points = np.exp(log_weights - log_weights.max()), wide.reshape(-1, 4)
    mean = np.average(points, axis=0, weights=weights)
    spread = np.average((points - mean) ** 2, axis=0, weights=weights) ** 0.5
    assert np.all(np.abs(mean) < 3 * spread), "the injected parameters are at the origin"

    for path in (results["local_block jitted"], results["global_block"]):
        samples = np.asarray(path.positions)[5:].reshape(-1, 4)
        assert samples.mean(axis=0) == pytest.approx(mean, abs=0.15)
        assert samples.std(axis=0) == pytest.approx(spread, rel=0.15)
        assert np.asarray(path.accepted).mean() > 0.6

    eager, jitted = results["initialisation eager"], results["initialisation jitted"]
    np.testing.assert_allclose(eager.gradients, jitted.gradients, atol=0.05)
    assert results["real_block 300"][1].positions.shape == (300, 64, 4)


def test_the_flows_density_is_that_of_its_forward_pass():
    from costtui.presets._workloads import flow

    random = np.random.default_rng(0)
    start = flow.untrained(4, layers=3, width=8)
    weights = start._replace(last=random.normal(0, 0.5, start.last.shape).astype(np.float32))
    noise = random.standard_normal(4, np.float32)

    @jax.jit
    def both(noise):
        point = flow.transform(weights, noise)
        return flow.log_density(weights, point), jax.jacfwd(flow.transform, 1)(weights, noise)

    density, jacobian = both(noise)
    normal = -0.5 * (noise**2).sum() - 2 * np.log(2 * np.pi)
    assert float(density) == pytest.approx(normal - np.linalg.slogdet(jacobian)[1], abs=1e-2)
