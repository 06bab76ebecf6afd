#include "core/sites/return_address.h"

#define X86_CALL 0xe8
#define X86_INDIRECT 0xff
#define X86_LOCK 0xf0
#define X86_VZEROUPPER 0x77
#define X86_RT_SIGRETURN "\x48\xc7\xc0\x0f\x00\x00\x00\x0f"

#define is_among(byte, list) is_in(byte, list, sizeof(list) - 1)

static bool is_in(u8 byte, const char *list, u32 count)
{
	while (count--)
		if ((u8)list[count] == byte)
			return true;
	return false;
}

/* Of a ModRM byte, with the SIB byte and the displacement that it calls for. */
static u32 x86_operand_length(const u8 *operand)
{
	u32 mode = operand[0] >> 6, base = operand[0] & 7, has_sib = mode != 3 && base == 4;
	bool has_no_base = mode == 0 && (has_sib ? operand[1] & 7 : base) == 5;

	return 1 + has_sib + (mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
}

static bool follows_x86_call(const u8 *end)
{
	for (u32 length = 2; length < 8; length++) {
		const u8 *call = end - length;

		if (call[0] == X86_INDIRECT && (call[1] >> 3 & 7) == 2 &&
		    1 + x86_operand_length(call + 1) == length)
			return true;
	}
	return end[-5] == X86_CALL;
}

/* The length of an atomic update that changes only memory and flags, or 0. */
static u32 x86_locked_length(const u8 *code)
{
	u32 at = 1 + (code[1] >> 4 == 4), opcode = code[at];
	u32 immediate = opcode == 0x81 ? 4 : opcode == 0x80 || opcode == 0x83;

	if (!immediate && !is_among(opcode, "\x01\x09\x21\x29\x31\xfe\xff"))
		return 0;
	return at + 1 + x86_operand_length(code + at + 1) + immediate;
}

/* The length of a `nopw %cs:...`, with which compilers align a loop and which the kernel refuses, or 0. */
static u32 x86_padding_length(const u8 *code)
{
	u32 at = 0;

	while (at < 6 && code[at] == 0x66)
		at++;
	if (code[at] != 0x2e || code[at + 1] != 0x0f || code[at + 2] != 0x1f)
		return 0;
	return at + 3 + x86_operand_length(code + at + 3);
}

/*
 * 0 if the kernel can take the instruction, its length if no handler can tell whether it has run,
 * and otherwise -1. The kernel takes a vector instruction for the plain one with the same opcode:
 * see processors/x86_64.py.
 */
static int x86_obstacle(const u8 *code)
{
	u32 prefix = code[0] == 0xc5 ? 2 : code[0] == 0xc4 ? 3 : code[0] == 0x62 ? 4 : 0;
	bool is_in_first_map = prefix == 2 || (prefix == 3 && (code[1] & 0x1f) == 1);
	u8 opcode = code[prefix];

	if (code[0] == X86_LOCK)
		return (int)x86_locked_length(code) ?: -1;
	if (is_in_first_map && opcode == X86_VZEROUPPER)
		return prefix + 1;
	/* Moves, comparisons and logic, whose results go to a vector register or to memory. */
	if (is_in_first_map && is_among(opcode, "\x6e\x6f\x74\x75\x76\x7f\xd4\xd6\xe7\xeb\xef"))
		return prefix + 1 + x86_operand_length(code + prefix + 1);
	if (prefix && (opcode >> 4 == 7 || is_among(opcode, "\x0f\x90\x9d\xc2\xc3\xca\xcb\xe8\xe9\xeb\xff")))
		return -1;
	return x86_padding_length(code);
}

static int x86_detour(const u8 *code)
{
	u64 first, ends_signal_handler;
	int distance = 0, length;

	__builtin_memcpy(&first, code, sizeof(first));
	__builtin_memcpy(&ends_signal_handler, X86_RT_SIGRETURN, sizeof(first));
	if (first != ends_signal_handler && !follows_x86_call(code))
		return -1;
	while ((length = x86_obstacle(code + distance)) > 0 && distance + length <= SP_LONGEST_DETOUR)
		distance += length;
	return length ? -1 : distance;
}

static bool suits_arm(enum sp_machine machine, const u8 *code)
{
	u32 call, next;

	__builtin_memcpy(&call, code - sizeof(call), sizeof(call));
	__builtin_memcpy(&next, code, sizeof(next));
	/* bl or blr; and not a literal load, which the kernel would do from the wrong memory. */
	if (machine == SP_MACHINE_ARM64)
		return (call >> 26 == 0x25 || (call & 0xfeff0000) == 0xd63f0000) &&
		       (next & 0x3b000000) != 0x18000000;
	/* bl or blx; and not a conditional instruction, whose probe may not fire. */
	return ((call & 0x0f000000) == 0x0b000000 || call >> 25 == 0x7d ||
		(call & 0x0ffffff0) == 0x012fff30) && next >> 28 >= 0xe;
}

int sp_return_detour(enum sp_machine machine, u64 offset, const u8 around[SP_CODE_AROUND])
{
	const u8 *code = around + SP_CODE_BEFORE;

	if (machine == SP_MACHINE_X86_64)
		return x86_detour(code);
	/* An odd address is Thumb code. */
	return offset % 4 == 0 && suits_arm(machine, code) ? 0 : -1;
}
