import sys
import threading


class Cart:
    def total(self, n):
        return sum(prix_payé(i) for i in range(n))


def prix_payé(i):
    return i * 3


def fail():
    raise ValueError


def spin(n):
    while n:
        n -= 1


def main():
    print(Cart().total(10), flush=True)
    try:  # noqa: SIM105
        fail()
    except ValueError:
        pass
    thread = threading.Thread(target=lambda: sorted([int(sys.argv[1])], key=spin))
    thread.start()
    thread.join()


main()
