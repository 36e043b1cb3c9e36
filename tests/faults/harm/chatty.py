import time


def step():
    time.sleep(0.002)


for i in range(1000):
    step()
    print("step", i, "x" * 500)
print("finished")
