/* The registers of a 32-bit ARM program, which both kinds of ARM kernel keep in their first words. */

static inline void sp_take_arm32_registers(struct sp_unwinder *frame, const unsigned long *words)
{
	for (int i = 0; i < 15; i++)
		frame->registers[i] = (u32)words[i];
	frame->known = 0x7fff;
}

static inline void sp_take_arm32_frame(struct sp_unwinder *frame, const struct sp_user_origin *origin)
{
	bool is_thumb = origin->pc & 1;

	sp_know_only_frame(frame, origin, 13, is_thumb ? 7 : 11);
}

/* A return that pops pc leaves it below the stack, where a signal may overwrite it. */
static inline bool sp_has_arm32_returned(const unsigned long *words, u32 address, bool has_unwound)
{
	u32 below;

	return !has_unwound || (u32)words[14] == address ||
	       (!get_user(below, (u32 __user *)(unsigned long)((u32)words[13] - 4)) && below == address);
}
