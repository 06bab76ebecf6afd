/* Bytes as JSON, which can hold only Unicode. */
#ifndef RUNNER_JSON_TEXT_H
#define RUNNER_JSON_TEXT_H

#include "core/types.h"

bool is_utf8(struct sp_str bytes);
/* Each byte that is not UTF-8 becomes U+FFFD. */
void put_json_string(struct sp_str bytes);

#endif
