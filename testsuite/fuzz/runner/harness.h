/* Lets code that was written to run once, and to exit at the first fault, run again and again. */
#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#include "runner/files/elf.h"

/* Each fuzzer defines this. The input is its own to change. */
void fuzz(u8 variant, struct bytes input);

/* The path of a file that holds these bytes. */
const char *file_holding(struct bytes content);
/* Chooses text, JSON or a recording. */
void open_some_output(u8 variant);

#endif
