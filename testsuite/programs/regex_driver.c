/*
 * Runs sp_match() and the C library's regexec() on each case from standard input. A case is three
 * lines: the space, the number of words and the words; the pattern; the subject. Its answer is one
 * line: regexec()'s match and then each of our groups, all in brackets, with "-" for no match.
 */
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/values/buffer.h"
#include "core/values/regex.h"

#define MAX_STRING 512

const struct sp_script sp_script = { .max_string = MAX_STRING };

void sp_raise_values(sp_unused struct sp_context *c, sp_unused enum sp_failure failure,
		     sp_unused const char *format, sp_unused const union sp_value *values)
{
	abort();
}

static void read_line(char *line)
{
	if (!fgets(line, MAX_STRING + 1, stdin))
		abort();
	line[strcspn(line, "\n")] = '\0';
}

static void print_reference(const char *pattern, const char *subject)
{
	regmatch_t match;
	regex_t regex;

	if (regcomp(&regex, pattern, REG_EXTENDED))
		abort();
	if (regexec(&regex, subject, 1, &match, 0))
		printf("- ");
	else
		printf("[%.*s] ", match.rm_eo - match.rm_so, subject + match.rm_so);
	regfree(&regex);
}

/* The space has exactly the size that the translator asks for, so a sanitizer sees any excess. */
static void print_groups(const u32 *program, size_t space, const char *subject)
{
	struct sp_context c = { .regex_space = calloc(1, space) };
	struct sp_buffer *group = malloc(sizeof(*group) + MAX_STRING);

	if (sp_match(&c, program, sp_c_string(subject))) {
		for (s64 i = 0; i < sp_match_group_count(&c); i++) {
			sp_match_group(&c, group, i);
			printf("[%s] ", group->text);
		}
	} else {
		printf("-");
	}
	printf("\n");
	free(group);
	free(c.regex_space);
}

int main(void)
{
	char pattern[MAX_STRING + 1], subject[MAX_STRING + 1];
	size_t space, count;

	while (scanf("%zu %zu", &space, &count) == 2) {
		u32 *program = calloc(count, sizeof(*program));

		for (size_t i = 0; i < count; i++)
			if (scanf("%u%*c", &program[i]) != 1)
				abort();
		read_line(pattern);
		read_line(subject);
		print_reference(pattern, subject);
		print_groups(program, space, subject);
		free(program);
	}
	return 0;
}
