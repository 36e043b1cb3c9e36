import sys

import lite

for i in range(20):
    lite.step(i)
    print("out", i, flush=True)
    print("err", i, file=sys.stderr, flush=True)
