/* Passes over the units whose bytes have none of some 32-bit words, such as the offsets of a name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scanner/scanner.h"

static LIST(uint32_t) words;
static bool is_low_half[1 << 16];

/* They come in ascending order. */
void read_words(void)
{
	uint32_t word;

	while (fread(&word, sizeof(word), 1, stdin))
		is_low_half[(*APPEND(words) = word) & 0xffff] = true;
}

static int compare(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

/* With no words, every unit passes. */
__attribute__((optimize("O2", "unroll-loops"))) bool may_have_word(struct bytes bytes)
{
	for (const uint8_t *at = bytes.at; words.count && at + 4 <= bytes.end; at++) {
		uint32_t word;

		__builtin_memcpy(&word, at, sizeof(word));
		if (is_low_half[word & 0xffff] &&
		    bsearch(&(uint32_t){ word }, words.items, words.count, sizeof(word), compare))
			return true;
	}
	return !words.count;
}
