/* Enough of JSON for a manifest, whose strings that matter here have no escapes. */
#ifndef STAPYRUN_PACK_JSON_H
#define STAPYRUN_PACK_JSON_H

#include "runner/files/elf.h"

/* The number of a value in the one document that is open. */
typedef int json;
#define JSON_ROOT 0
#define JSON_NONE -1

/* Keeps the text, and changes it. False if it is no JSON object. */
bool json_open(struct bytes text);

json json_member(json object, const char *key);
/* The text of a member that is a string, a number or a word; "" for any other. */
const char *json_text(json object, const char *key);
/* The element after `previous`, or the first one after JSON_NONE. */
json json_next(json array, json previous);

#define for_each_element(element, object, key)						\
	for (json array_ = json_member(object, key), element = JSON_NONE;		\
	     (element = json_next(array_, element)) != JSON_NONE;)

#endif
