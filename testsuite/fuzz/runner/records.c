/* The input is a script's manifest, as long as its first byte says, and then the script's records. */
#include <string.h>

#include "harness.h"
#include "runner/manifest.h"
#include "runner/output/output.h"
#include "runner/report.h"

void fuzz(u8 variant, struct bytes input)
{
	size_t size = input.size ? (u8)input.data[0] : 0;

	if (size >= input.size)
		return;
	read_manifest("the input", memcpy(grow(NULL, size), input.data + 1, size), size);
	open_some_output(variant);
	write_records(input.data + 1 + size, input.size - 1 - size);
	write_last_drops(variant);
	flush_output();
}
