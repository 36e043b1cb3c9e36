import pickle

import cloudpickle
import jax
import jax.numpy as jnp


@jax.jit
def step(w):
    return w * 0.9


w = jnp.ones(4)
for _ in range(20):
    w = step(w)
print(pickle.loads(cloudpickle.dumps(step))(w))  # as Ray, Dask, joblib and submitit send a function
