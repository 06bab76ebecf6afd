#include <string.h>

#include "runner/output/entry.h"
#include "runner/manifest.h"
#include "runner/report.h"

struct manifest manifest;

static void add_item(struct manifest_list *list, const char *value)
{
	/* Doubles whenever the count reaches a power of two. */
	if (!(list->count & (list->count - 1)))
		list->items = grow(list->items, (2 * list->count + 1) * sizeof(*list->items));
	list->items[list->count++] = (struct manifest_item){ .value = value, .detail = "" };
}

void add_to_manifest(const char *key, const char *value)
{
	if (!strcmp(key, "kernel-release"))
		manifest.kernel_release = value;
	else if (!strcmp(key, "kernel-build-id"))
		manifest.kernel_build_id = value;
	else if (!strcmp(key, "kernel-sites"))
		manifest.has_kernel_sites = true;
	else if (!strcmp(key, "input"))
		manifest.reads_input = true;
	else if (!strcmp(key, "code-mappings"))
		manifest.follows_code = true;
	else if (!strcmp(key, "silence"))
		manifest.causes_of_silence = value;
	else if (!strcmp(key, "file"))
		add_item(&manifest.files, value);
	else if (!strcmp(key, "file-build-id") && manifest.files.count)
		manifest.files.items[manifest.files.count - 1].detail = value;
	else if (!strcmp(key, "file-contents") && manifest.files.count)
		manifest.files.items[manifest.files.count - 1].contents = value;
	else if (!strcmp(key, "file-optional") && manifest.files.count)
		manifest.files.items[manifest.files.count - 1].is_optional = true;
	else if (!strcmp(key, "format"))
		add_item(&manifest.formats, value);
	else if (!strcmp(key, "types") && manifest.formats.count)
		manifest.formats.items[manifest.formats.count - 1].detail = value;
	else if (!strcmp(key, "probe"))
		add_item(&manifest.probes, value);
	else if (!strcmp(key, "location"))
		add_item(&manifest.locations, value);
}

static _Noreturn void die_of_damage(const char *origin)
{
	die("%s is damaged; build it again with stapy", origin);
}

void read_manifest(const char *origin, const char *data, size_t size)
{
	const char *end = data + size;

	if (size <= sizeof("version") || end[-1] || strcmp(data, "version"))
		die_of_damage(origin);
	if (strcmp(data + sizeof("version"), MANIFEST_VERSION))
		die("%s was built by a newer stapy; run it with the stapyrun of that release", origin);

	while (data < end) {
		const char *value = data + strlen(data) + 1;

		if (value >= end)
			break;
		add_to_manifest(data, value);
		data = value + strlen(value) + 1;
	}
	/* Otherwise a number in a record could be followed as the address of a string. */
	for (u32 i = 0; i < manifest.formats.count; i++)
		if (!format_takes(manifest.formats.items[i].value, manifest.formats.items[i].detail))
			die_of_damage(origin);
}
