/* Its pointers have a tag in the top byte, as those of HWASan, MTE and Android's heap do. */
#include <stdint.h>

#define TAGGED(pointer) ((void *)((uintptr_t)(pointer) | 0xb4UL << 56))

static const struct { char before[1 << 20], text[1 << 20]; } untouched = { .text = "tea" };

__attribute__((noipa)) int look(int *number, const char *text)
{
	return *number;
}

int main(void)
{
	int number = 7;

	return look(TAGGED(&number), TAGGED(untouched.text)) - 7;
}
