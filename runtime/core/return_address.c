#include "core/return_address.h"

#define X86_CALL 0xe8
#define X86_INDIRECT 0xff
#define X86_RT_SIGRETURN "\x48\xc7\xc0\x0f\x00\x00\x00\x0f"

/* Of `call *OPERAND`, whose ModRM byte is given; 0 if that belongs to another instruction. */
static u32 x86_call_length(u8 modrm, u8 sib)
{
	u32 mode = modrm >> 6, base = modrm & 7, has_sib = mode != 3 && base == 4;
	bool has_no_base = mode == 0 && (has_sib ? sib & 7 : base) == 5;

	if ((modrm >> 3 & 7) != 2)
		return 0;
	return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
}

static bool follows_x86_call(const struct sp_code_around *code)
{
	const u8 *end = (const u8 *)code + sizeof(code->before);

	for (int length = 2; length < 8; length++)
		if (end[-length] == X86_INDIRECT &&
		    x86_call_length(end[1 - length], end[2 - length]) == (u32)length)
			return true;
	return end[-5] == X86_CALL;
}

/* The kernel takes a vector instruction for the plain one with its opcode: see processors/x86_64.py. */
static bool is_misread_on_x86(const u8 *code)
{
	static const u8 misread[] = { 0x0f, 0x90, 0x9d, 0xc2, 0xc3, 0xca, 0xcb, 0xe8, 0xe9, 0xeb, 0xff };
	u32 prefix = code[0] == 0xc5 ? 2 : code[0] == 0xc4 ? 3 : code[0] == 0x62 ? 4 : 0;

	for (u32 i = 0; prefix && i < sizeof(misread); i++)
		if (code[prefix] == misread[i])
			return true;
	return prefix && code[prefix] >> 4 == 7;
}

static bool suits_x86(const struct sp_code_around *code)
{
	u64 after, ends_signal_handler;

	__builtin_memcpy(&after, code->after, sizeof(after));
	__builtin_memcpy(&ends_signal_handler, X86_RT_SIGRETURN, sizeof(after));
	return after == ends_signal_handler || (follows_x86_call(code) && !is_misread_on_x86(code->after));
}

bool sp_may_probe_return_address(enum sp_machine machine, u64 offset, const struct sp_code_around *code)
{
	u32 call, next;

	if (machine == SP_MACHINE_X86_64)
		return suits_x86(code);
	/* An odd address is Thumb code. */
	if (offset % 4)
		return false;
	__builtin_memcpy(&call, code->before + 4, sizeof(call));
	__builtin_memcpy(&next, code->after, sizeof(next));
	/* bl or blr; and not a literal load, which the kernel would do from the wrong memory. */
	if (machine == SP_MACHINE_ARM64)
		return (call >> 26 == 0x25 || (call & 0xfeff0000) == 0xd63f0000) &&
		       (next & 0x3b000000) != 0x18000000;
	/* bl or blx; and not a conditional instruction, whose probe may not fire. */
	return ((call & 0x0f000000) == 0x0b000000 || call >> 25 == 0x7d ||
		(call & 0x0ffffff0) == 0x012fff30) && next >> 28 >= 0xe;
}
