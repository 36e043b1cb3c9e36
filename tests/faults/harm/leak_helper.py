DB_PASSWORD = "FAKE_HELPER_SECRET"


def work(n):
    return sum(range(n))
