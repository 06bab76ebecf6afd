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
