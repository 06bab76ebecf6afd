/* Handlers that run because a process asks, and that exchange the text $value with it. */
#ifndef SP_REQUEST_H
#define SP_REQUEST_H

#include "core/sites/facility_sites.h"
#include "core/context.h"

#define SP_LEAST_FILE_SIZE (1 << 16)
#define SP_MOST_FILE_SIZE (1 << 26)

struct sp_request_text {
	char *text;
	u32 size;
	u32 length;
	bool is_cut;
	/* Optional. It may move the text, to make room for `wanted` more bytes. */
	void (*enlarge)(struct sp_request_text *value, u32 wanted);
};

/* Each runtime's own. It waits until the handler can run; false if the run is over, or on an error. */
bool sp_serve(const struct sp_site *site, struct sp_request_text *value);

bool sp_has_file_site(const struct sp_file *file, bool on_write);
/* 0 if the user has stated none. */
u32 sp_stated_size(const struct sp_file *file);
/* Runs the file's handlers of one kind, in the script's order. */
bool sp_serve_file(const struct sp_file *file, bool on_write, struct sp_request_text *value);

void sp_value(struct sp_context *c, struct sp_buffer *result);
void sp_set_value(struct sp_context *c, struct sp_str text);
void sp_append_value(struct sp_context *c, struct sp_str text);
/* A byte that is not UTF-8 is spelt out, as Prometheus can take it. */
void sp_append_utf8_value(struct sp_context *c, struct sp_str text);
/* As UTF-8 in quotes, with the escapes of JSON or else those of Prometheus. */
void sp_append_quoted_value(struct sp_context *c, struct sp_str text, s64 is_json);

#endif
