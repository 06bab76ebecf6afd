/* What unwinding needs to know of each processor. debuginfo/processors/unwind_rules.py has the same. */
#ifndef SP_CONVENTIONS_H
#define SP_CONVENTIONS_H

#include "core/stacks/image.h"

#define SP_MOST_REGISTERS 32
#define SP_SMALLEST_PAGE 4096

/* What the kernel puts in the place of a return address that it means to intercept. */
#define SP_TRAMPOLINES 4
#define SP_TRAMPOLINE_NAMES \
	"arch_rethook_trampoline", "__kretprobe_trampoline", "kretprobe_trampoline", "return_to_handler"

/* Registers go by their DWARF numbers. */
struct sp_convention {
	u8 word_size;
	u8 stack_pointer;
	u8 link;		/* on x86, which has none, a number that no register has */
	u8 kept[2];		/* the first is the frame pointer */
	u8 register_count;	/* in a signal frame, the program counter comes after that many */
	u8 pushed;		/* the bytes that a call puts on the stack */
	u8 mode_bit;		/* of an address, which chooses Thumb code */
};

static const sp_unused struct sp_convention sp_conventions[] = {
	[SP_MACHINE_X86_64] = { 8, 7, 16, { 6, 3 }, 16, 8, 0 },
	[SP_MACHINE_ARM64] = { 8, 31, 30, { 29, 19 }, 32, 0, 0 },
	[SP_MACHINE_ARM] = { 4, 13, 14, { 11, 7 }, 15, 0, 1 },
};

/* Where a frame pointer leads, in words. */
struct sp_frame_record {
	u8 pointer;
	s8 saved_pointer, return_address;
};

#define SP_MOST_FRAME_RECORDS 4
#define SP_LARGEST_FRAME (8 << 20)

/* On ARM: those of clang and of compilers at run time, of gcc, of -mapcs-frame, and of clang's Thumb. */
static const sp_unused struct sp_frame_record sp_frame_records[][SP_MOST_FRAME_RECORDS] = {
	[SP_MACHINE_X86_64] = { { 6, 0, 1 } },
	[SP_MACHINE_ARM64] = { { 29, 0, 1 } },
	[SP_MACHINE_ARM] = { { 11, 0, 1 }, { 11, -1, 0 }, { 11, -3, -1 }, { 7, 0, 1 } },
};

/* The word of a signal frame that holds a register. */
static inline u32 sp_signal_slot(enum sp_machine machine, u32 number)
{
	return machine == SP_MACHINE_X86_64 ? 0x76543210fa89becdULL >> 4 * number & 0xf : number;
}

/* Whether code that ends in these 8 bytes ends in a direct call. */
static inline bool sp_ends_in_call(enum sp_machine machine, u64 code)
{
	if (machine == SP_MACHINE_X86_64)
		return (code >> 24 & 0xff) == 0xe8;
	return machine == SP_MACHINE_ARM64 ? code >> 58 == 0x25 : (code >> 56 & 0xf) == 0xb;
}

/* The same for ARM's calls through a register too. */
static inline bool sp_ends_in_any_call(enum sp_machine machine, u64 code)
{
	u32 last = code >> 32;

	return sp_ends_in_call(machine, code) ||
	       (machine == SP_MACHINE_ARM64 ? (last & 0xfffffc1f) == 0xd63f0000 :
					      (last & 0x0ffffff0) == 0x012fff30);
}

/* Whether a program's code that ends in this word ends in a call of any kind. */
static inline __attribute__((__always_inline__)) bool
sp_ends_in_user_call(enum sp_machine machine, u64 word, bool is_thumb)
{
#define SP_IS_X86_CALL(length) ((word >> 8 * (8 - (length)) & 0x38ff) == 0x10ff)
	if (machine == SP_MACHINE_X86_64)
		return (word >> 24 & 0xff) == 0xe8 || SP_IS_X86_CALL(2) || SP_IS_X86_CALL(3) ||
		       SP_IS_X86_CALL(4) || SP_IS_X86_CALL(6) || SP_IS_X86_CALL(7);
	if (machine == SP_MACHINE_ARM64)
		return word >> 58 == 0x25 || (word >> 48 & 0xfeff) == 0xd63f;
	if (is_thumb)
		return (word & 0xc000f800) == 0xc000f000 || (word >> 16 & 0xff87) == 0x4780;
	return (word >> 24 & 0xf) == 0xb || word >> 24 == 0xfa || (word & 0x0ffffff0) == 0x012fff30;
}

/* On arm64: add x29, sp, #N */
#define sp_is_frame_setup(instruction) (((instruction) & 0xffc003ff) == 0x910003fd)
#define SP_LONGEST_ARM64_PROLOGUE 64
/* On ARMv7, the two instructions before that. */
#define SP_ARM_PROLOGUE 8

#endif
