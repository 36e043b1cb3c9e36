API_KEY = "FAKE_SOURCE_SECRET"
import leak_helper


def step(n):
    if n > 5000:
        raise RuntimeError("broken at this size")
    return lambda: leak_helper.work(n)
