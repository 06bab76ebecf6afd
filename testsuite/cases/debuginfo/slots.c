/* Variables on the stack of optimised code. A comment gives a variable's values before its line. */
volatile int seen;
struct pair { short first, second; };
struct box { int width, height; };
__attribute__((noipa)) void use(int *pointer) { *pointer += 1000; }
__attribute__((noipa)) void fill(struct box *box) { box->height = 7; }

__attribute__((noipa)) int delayed(int n)
{
	int total = 100;
	for (int i = 0; i < n; i++) {
		total += i + 1; /* total may be 100 101 103 */
		seen = total; /* total may be 101 103 106 */
	}
	use(&total); /* total is 106 */
	return total; /* total is 1106 */
}

__attribute__((noipa)) int dropped(int n)
{
	int value = n;
	seen = 1; /* value may be 3 */
	value = 2 * n;
	use(&value);
	seen = value; /* value is 1006 */
	value += 5;
	seen = 2; /* value may be 1011 */
	return value;
}

__attribute__((noipa)) int members(int n)
{
	struct box box = { 1, 2 };
	fill(&box);
	for (int i = 0; i < n; i++) {
		box.width += i; /* box->height is 7 7 7 */
		seen = i; /* box->width may be 1 2 4 */
	}
	fill(&box);
	seen = box.width; /* box->width is 4 */
	return 0; /* box->width is 4 */
}

__attribute__((noipa)) int arguments(int a, int b, int c, int d, int fifth, struct pair pair)
{
	int copy = fifth;
	seen = a; /* fifth is 5 */
	seen = b; /* copy may be 5 */
	pair.first += seen; /* pair->first may be 6 */
	seen = pair.first;
	return 0;
}

int main(int count, char **words)
{
	delayed(count + 2);
	dropped(count + 2);
	members(count + 2);
	return arguments(1, 2, 3, 4, 5, (struct pair){ 6, 7 });
}
