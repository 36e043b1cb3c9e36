import os
import sys
import time


def step(i):
    time.sleep(0.01)


def main(n=12):
    for i in range(n):
        step(i)
        print("loss", i, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 12)
    sys.exit(int(os.environ.get("RC", 0)))
