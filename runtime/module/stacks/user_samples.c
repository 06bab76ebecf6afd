/* The user stack of a profile's sample, as far as the script can unwind it. */
#include "core/stacks/backtrace.h"
#include "core/stacks/unwind.h"
#include "core/values/text_sink.h"

void sp_print_user_sample(struct sp_context *c, struct sp_buffer *text)
{
	struct sp_text_sink out = sp_text_sink(text->text, sp_script.max_string);
	u64 end[SP_WALK_END_WORDS];

	if (sp_print_walk(c, (struct sp_trace){
		    sp_walk_user_stack, NULL, sp_name_user_address, SP_STYLE_FULL }, end))
		for (u32 i = 0; i < SP_WALK_END_WORDS; i++)
			sp_spell_number(&out.sink, end[i]);
	text->length = sp_terminate(&out);
}
