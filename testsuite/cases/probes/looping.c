/* Functions whose first instruction, or with -O0 the first after the prologue, heads a loop. */
#define KEPT __attribute__((noipa))

KEPT int spin(volatile int *left)
{
	do
		--*left;
	while (*left > 0);
	return 7;
}

KEPT __attribute__((optimize("O0"))) int plod(volatile int *left)
{
	do
		--*left;
	while (*left > 0);
	return 8;
}

int main(void)
{
	volatile int left;

	for (int rounds = 3; rounds; rounds--) {
		left = rounds;
		spin(&left);
		left = rounds;
		plod(&left);
	}
	return 0;
}
