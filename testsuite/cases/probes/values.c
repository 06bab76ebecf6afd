/* Gives known values to functions, for the cases on context variables. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __clang__
#define PROBED __attribute__((noinline, weak))
#else
#define PROBED __attribute__((noipa))
#endif

enum colour { BLACK = -1, GREEN = 5 };

struct point {
	int x, y;
};

struct link {
	struct link *next;
};

struct box {
	signed char tag;
	bool is_open;
	int tilt : 4;
	unsigned long long weight;
	enum colour colour;
	const char *label;
	char code[4];
	short sides[3];
	struct point corner;
	union {
		int number;
		unsigned char first;
	};
	double price;
	struct link link;
	struct box *inner;
};

volatile int shipped = 3;
volatile long long sink;

PROBED long long scalars(signed char tiny, long long big, unsigned short small, unsigned high,
			 int negative, uint64_t huge, int seventh, int eighth, long long last)
{
	sink = tiny + big + small + high + negative + huge + seventh + eighth + last;
	return -5000000000LL;
}

PROBED struct box *open_box(struct box *box, struct link *link, struct box *nowhere)
{
	sink = box->tilt + (link != NULL) + (nowhere != NULL) + shipped;
	return box->inner;
}

PROBED void show(struct point *point, const char *text, int **number, char letter)
{
	sink = point->x + *text + **number + letter;
}

PROBED long long change(int narrow, long long wide, struct box *box)
{
	sink = box->tilt;
	return narrow + wide;
}

PROBED int first_of(struct point point)
{
	return point.x * 1000 + point.y;
}

int main(int count, char **arguments)
{
	/* On the stack, because BPF on older kernels cannot read a page that nothing has touched yet. */
	char inner_label[] = "inner", label[] = "say \"tea\"\n", text[] = "text";
	struct box inner = { .label = inner_label, .weight = 2 };
	struct box box = { 'b', true, -3, 1ULL << 63, BLACK, label, "xyz", { 7, 8, 9 },
			   { 1, -2 }, { 65 }, 0.5, { NULL }, NULL };
	int number = -42, *pointer = &number;
	long long changed;

	scalars(-1, -6000000000LL, 65535, 0x80000001u, -7, 0x8000000000000001u, -300, 8,
		-9000000000LL);
	show(&box.corner, text, &pointer, '\t');
	open_box(&box, &box.link, (struct box *)16);
	box.inner = &inner;
	open_box(&box, &box.link, NULL);
	changed = change(1, 2, &box);
	if (count > 1 && arguments[1][0] == 'r')
		printf("%lld %d %d %d %d %llu %d %d\n", changed, box.tag, box.is_open, box.tilt,
		       box.sides[1], box.weight, shipped, first_of((struct point){ 1, 2 }));
	return 0;
}
