import sys
import time


def step():
    time.sleep(0.01)


for _ in range(30):
    step()
print("tty:", sys.stdin.isatty(), sys.stdout.isatty())
answer = input("Overwrite the run folder? [y/n] ")
open("asked.txt", "w").write(answer)
