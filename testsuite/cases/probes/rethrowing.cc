/* Exceptions leave calls that have jumped through a pointer, and the catch goes on at their return address. */
#define KEPT __attribute__((noipa))

KEPT static int check(int n)
{
	if (n % 2)
		throw n;
	return 10 * n;
}

KEPT static int bystander(int n)
{
	return n;
}

static int (*volatile hook)(int) = check;
static volatile int round;

KEPT int dispatch(int n)
{
	return hook(n);
}

int main()
{
	int (*volatile steps[])(int) = { dispatch, bystander };

	/* No register tells one round from the next. */
	for (round = 1; round <= 6; round = round + 1) {
		try {
			dispatch(round);
		} catch (int) {
		}
	}
	for (auto &step : steps) {
		try {
			step(7);
		} catch (int) {
		}
	}
}
