#include "core/values/buffer.h"
#include "core/stacks/names.h"

#define SPELL(format, ...) sp_format(sink, format, (const union sp_value[]){ __VA_ARGS__ })

static bool find_symbol(const struct sp_image *image, u64 offset, struct sp_name *name)
{
	u32 count = sp_count_up_to(image->symbol_starts, image->symbol_count, offset);
	const struct sp_image_symbol *symbol;
	u32 start;

	if (!count)
		return false;
	symbol = &image->symbols[count - 1];
	start = image->symbol_starts[count - 1];
	if (offset != start && offset - start >= symbol->size)
		return false;
	name->symbol = sp_c_string(image->symbol_names + symbol->name);
	name->offset = name->module_offset - start;
	name->size = symbol->size;

	/* A row from before the function is about other code. */
	count = sp_count_up_to(image->line_starts, image->line_count, offset);
	if (count && image->line_starts[count - 1] >= start && image->lines[count - 1].number) {
		name->file = sp_c_string(image->file_names + image->lines[count - 1].file);
		name->line = image->lines[count - 1].number;
	}
	return true;
}

void sp_name_in_image(const struct sp_image *image, u64 bias, struct sp_name *name)
{
	u64 offset = name->address - bias - image->base;

	name->module = sp_c_string(image->path);
	name->module_offset = offset;
	name->module_size = image->size;
	/* No call comes before the code that a signal handler returns to. */
	if (!find_symbol(image, offset - name->follows_call, name) && name->follows_call)
		find_symbol(image, offset, name);
}

static struct sp_str last_component(struct sp_str path)
{
	unsigned long start = path.length;

	while (start && path.text[start - 1] != '/')
		start--;
	return (struct sp_str){ path.text + start, path.length - start };
}

static void spell_module(struct sp_sink *sink, const struct sp_name *name, bool in_full)
{
	SPELL(" [%s", SP_STRING(in_full ? name->module : last_component(name->module)));
	if (!name->symbol.length) {
		SPELL("+0x%x", SP_NUMBER(name->module_offset));
		if (in_full && name->module_size)
			SPELL("/0x%x", SP_NUMBER(name->module_size));
	}
	sink->write(sink, "]", 1);
}

static void spell_frame(struct sp_sink *sink, const struct sp_name *name, enum sp_name_style style)
{
	bool in_full = style >= SP_STYLE_DATA;

	if (style >= SP_STYLE_FULL)
		SPELL(name->symbol.length ? " 0x%x : " : " 0x%x", SP_NUMBER(name->address));
	else if (!name->symbol.length)
		SPELL("0x%x", SP_NUMBER(name->address));
	if (name->symbol.length)
		SPELL(in_full ? "%s+0x%x/0x%x" : "%s+0x%x", SP_STRING(name->symbol),
		      SP_NUMBER(name->offset), SP_NUMBER(name->size));
	if (style == SP_STYLE_FULL_WITH_LINE && name->line)
		SPELL(" at %s:%d", SP_STRING(name->file), SP_NUMBER(name->line));
	if (style != SP_STYLE_BRIEF && name->module.length)
		spell_module(sink, name, in_full);
}

void sp_spell_name(struct sp_sink *sink, const struct sp_name *name, enum sp_name_style style)
{
	if (style >= SP_STYLE_BRIEF && style <= SP_STYLE_FULL_WITH_LINE)
		spell_frame(sink, name, style);
	else if (style == SP_STYLE_SYMBOL && name->symbol.length)
		SPELL("%s", SP_STRING(name->symbol));
	else if (style == SP_STYLE_MODULE)
		SPELL("%s", SP_STRING(name->module));
	else if (style == SP_STYLE_FILE && name->line)
		SPELL("%s", SP_STRING(name->file));
	else if (style == SP_STYLE_LINE && name->line)
		SPELL("%d", SP_NUMBER(name->line));
	else if (style == SP_STYLE_FILE_AND_LINE && name->line)
		SPELL("%s:%d", SP_STRING(name->file), SP_NUMBER(name->line));
	else
		SPELL("0x%x", SP_NUMBER(name->address));
}
