import os
import sys
import time

API_KEY = "FAKE_SOURCE_SECRET"


def step():
    time.sleep(0.005)


print("logging in with", os.environ.get("MY_TOKEN"))
for _ in range(40):
    step()
if "--fail" in sys.argv:
    raise RuntimeError("401 for token FAKE_ERROR_SECRET")
