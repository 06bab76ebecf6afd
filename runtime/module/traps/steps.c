/* The encodings are those of chapters A5 and A6 of the ARMv7-A Architecture Reference Manual. */
#include <linux/bitops.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "module/traps/steps.h"

#define SP 13
#define LR 14
#define PC 15
#define NONE 16

#define fits(bits, mask, value) (((bits) & (mask)) == (value))

/* What an instruction that reads pc does: target = base + distance, then maybe loaded. */
struct effect {
	u32 target;		/* a register */
	u32 base;		/* a register, or NONE */
	u32 distance;		/* with pc in it, and for a jump with the Thumb bit */
	bool loads;
	bool links;
	u32 condition;
	u32 tested;		/* by cbz or cbnz, or NONE */
	bool if_zero;
};

bool sp_condition_holds(u32 condition, u32 status)
{
	/* For eq, cs, mi, vs, hi, ge, gt and al, a bit for each value of NZCV. */
	static const u16 states[] = { 0xf0f0, 0xcccc, 0xff00, 0xaaaa, 0x0c0c, 0xaa55, 0x0a05, 0xffff };

	return (states[condition >> 1] >> (status >> 28) ^ condition) & 1;
}

static enum sp_mobility sets(struct effect *effect, u32 target, u32 base, u32 distance)
{
	effect->target = target;
	effect->base = base;
	effect->distance = distance;
	return target == SP || base == SP || base == PC ? SP_IMMOBILE : SP_SIMULATED;
}

static enum sp_mobility loads(struct effect *effect, u32 target, u32 base, u32 distance)
{
	effect->loads = true;
	return sets(effect, target, base, distance);
}

static enum sp_mobility calls(struct effect *effect, u32 base, u32 distance)
{
	effect->links = true;
	return sets(effect, PC, base, distance);
}

static enum sp_mobility decode_narrow(u32 bits, u32 pc, struct effect *effect)
{
	u32 low = bits & 0xff, source = bits >> 3 & 0xf, result = (bits & 7) | (bits >> 4 & 8);

	if (fits(bits, 0xf800, 0x4800))
		return loads(effect, bits >> 8 & 7, NONE, (pc & ~3) + 4 * low);
	if (fits(bits, 0xf800, 0xa000))
		return sets(effect, bits >> 8 & 7, NONE, (pc & ~3) + 4 * low);
	if (fits(bits, 0xff78, 0x4478))
		return sets(effect, result, result, pc);
	if (fits(bits, 0xff80, 0x4780))
		return calls(effect, source, 0);
	if (fits(bits, 0xff00, 0xde00))
		return SP_UNDEFINED;
	/* The other uses of pc; svc and bkpt. */
	if (fits(bits, 0xfc78, 0x4478) || fits(bits, 0xfe87, 0x4487) || fits(bits, 0xff00, 0xdf00) ||
	    fits(bits, 0xff00, 0xbe00))
		return SP_IMMOBILE;
	if (fits(bits, 0xf500, 0xb100)) {
		effect->tested = bits & 7;
		effect->if_zero = !(bits & 0x800);
		return sets(effect, PC, NONE, pc + ((bits >> 3 & 0x40) | (bits >> 2 & 0x3e)) + 1);
	}
	if (fits(bits, 0xf000, 0xd000)) {
		effect->condition = bits >> 8 & 0xf;
		return sets(effect, PC, NONE, pc + 2 * sign_extend32(low, 7) + 1);
	}
	if (fits(bits, 0xf800, 0xe000))
		return sets(effect, PC, NONE, pc + 2 * sign_extend32(bits, 10) + 1);
	return fits(bits, 0xff00, 0xbf00) && bits & 0xf ? SP_SIMULATED : SP_RUNS_ANYWHERE;
}

static enum sp_mobility decode_branch(u32 first, u32 second, u32 pc, struct effect *effect)
{
	u32 sign = first >> 10 & 1, j1 = second >> 13 & 1, j2 = second >> 11 & 1, low = second & 0x7ff;
	u32 high = sign << 12 | (1 ^ j1 ^ sign) << 11 | (1 ^ j2 ^ sign) << 10 | (first & 0x3ff);
	u32 distance = 2 * sign_extend32(high << 11 | low, 23);

	if (second & 0x4000)
		return calls(effect, NONE, second & 0x1000 ? pc + distance + 1 : (pc & ~3) + distance);
	if (second & 0x1000)
		return sets(effect, PC, NONE, pc + distance + 1);
	if ((first >> 6 & 0xf) >= SP_ALWAYS)
		return first >> 6 == 0xf380 >> 6 ? SP_RUNS_ANYWHERE : SP_IMMOBILE;
	effect->condition = first >> 6 & 0xf;
	high = sign << 8 | j2 << 7 | j1 << 6 | (first & 0x3f);
	return sets(effect, PC, NONE, pc + 2 * sign_extend32(high << 11 | low, 19) + 1);
}

static enum sp_mobility decode_wide(u32 first, u32 second, u32 pc, struct effect *effect)
{
	u32 far = (first & 0x400) << 1 | (second >> 4 & 0x700) | (second & 0xff), near = second & 0xfff;

	if (fits(first, 0xf800, 0xf000) && second & 0x8000)
		return decode_branch(first, second, pc, effect);
	if (fits(first, 0xff7f, 0xf85f))
		return loads(effect, second >> 12, NONE, (pc & ~3) + (first & 0x80 ? near : -near));
	if (fits(first, 0xfbff, 0xf20f) || fits(first, 0xfbff, 0xf2af))
		return sets(effect, second >> 8 & 0xf, NONE, (pc & ~3) + (first & 0x80 ? -far : far));
	if (fits(first, 0xff3f, 0xed1f))
		return SP_INVISIBLE;
	/* The other loads from pc; exclusive ones; and what is undefined. */
	if (fits(first, 0xfe1f, 0xf81f) || fits(first, 0xfa0f, 0xe80f) || fits(first, 0xff60, 0xe840) ||
	    fits(first, 0xfe70, 0xf870))
		return SP_IMMOBILE;
	return SP_RUNS_ANYWHERE;
}

static enum sp_mobility decode_arm(u32 bits, u32 pc, struct effect *effect)
{
	u32 result = bits >> 12 & 0xf, operand = bits & 0xf, near = bits & 0xfff;
	u32 target = pc + 4 * sign_extend32(bits, 23);
	bool is_halfword = fits(bits, 0x0e000090, 0x00000090);

	if (bits >> 28 > SP_ALWAYS)
		return fits(bits, 0x0e000000, 0x0a000000) ? calls(effect, NONE, target + (bits >> 23 & 2) + 1) :
							    SP_RUNS_ANYWHERE;
	effect->condition = bits >> 28;
	if (fits(bits, 0x0e000000, 0x0a000000))
		return bits & BIT(24) ? calls(effect, NONE, target) : sets(effect, PC, NONE, target);
	if (fits(bits, 0x0ffffff0, 0x012fff30))
		return calls(effect, operand, 0);
	if (fits(bits, 0x0f7f0000, 0x051f0000))
		return loads(effect, result, NONE, pc + (bits & BIT(23) ? near : -near));
	if (fits(bits, 0x0fff0ff0, 0x079f0000))
		return loads(effect, result, operand, pc);
	if (fits(bits, 0x0fff0ff0, 0x008f0000))
		return sets(effect, result, operand, pc);
	if (fits(bits, 0x0f3f0e00, 0x0d1f0a00))
		return SP_INVISIBLE;
	if (fits(bits, 0x0ff000f0, 0x07f000f0))
		return SP_UNDEFINED;
	/* svc, bkpt, exclusive loads and stores, and stores of pc. */
	if (fits(bits, 0x0f000000, 0x0f000000) || fits(bits, 0x0ff000f0, 0x01200070) ||
	    fits(bits, 0x0f8002f0, 0x01800290) || fits(bits, 0x0e108000, 0x08008000) ||
	    (fits(bits, 0x0c10f000, 0x0400f000) && !fits(bits, 0x0e000010, 0x06000010)))
		return SP_IMMOBILE;
	/* These have all ones where others name a register: media, bx, clz, movw and floating point. */
	if (fits(bits, 0x0e000010, 0x06000010) || (fits(bits, 0x0d900000, 0x01000000) && !is_halfword) ||
	    fits(bits, 0x0f000000, 0x0e000000))
		return SP_RUNS_ANYWHERE;
	if (fits(bits, 0x000f0000, 0x000f0000) || (fits(bits, 0x0e000000, 0) && !is_halfword && operand == PC))
		return SP_IMMOBILE;
	return SP_RUNS_ANYWHERE;
}

static enum sp_mobility decode(const struct sp_displaced *instruction, u32 address, struct effect *effect)
{
	u32 bits = instruction->original;

	*effect = (struct effect){ .target = NONE, .condition = SP_ALWAYS, .tested = NONE };
	if (!instruction->is_thumb)
		return decode_arm(bits, address + 8, effect);
	return instruction->size == 2 ? decode_narrow(bits, address + 4, effect) :
					decode_wide(bits & 0xffff, bits >> 16, address + 4, effect);
}

enum sp_mobility sp_mobility_of(const struct sp_displaced *instruction)
{
	struct effect effect;

	return decode(instruction, 0, &effect);
}

void sp_simulate(const struct sp_displaced *instruction, struct pt_regs *registers)
{
	u32 address = instruction_pointer(registers), next = address + instruction->size, value;
	unsigned long *words = (unsigned long *)registers;
	struct effect effect;

	decode(instruction, address, &effect);
	instruction_pointer_set(registers, next);
	if (effect.target == NONE) {
		/* It is an `it`, whose low byte is the state for its block. */
		sp_status(registers) |= (instruction->original & 0xfc) << 8 | (instruction->original & 3) << 25;
		return;
	}
	if (!sp_condition_holds(effect.condition, sp_status(registers)) ||
	    (effect.tested != NONE && !(u32)words[effect.tested] != effect.if_zero))
		return;
	value = effect.distance + (effect.base == NONE ? 0 : words[effect.base]);
	if (effect.loads && get_user(value, (u32 __user *)(unsigned long)value)) {
		instruction_pointer_set(registers, address);
		force_sig(SIGSEGV);
		return;
	}
	if (effect.links)
		words[LR] = next | instruction->is_thumb;
	if (effect.target != PC) {
		words[effect.target] = value;
		return;
	}
	instruction_pointer_set(registers, value & ~1);
	sp_status(registers) = (sp_status(registers) & ~SP_THUMB_STATE) | (value & 1 ? SP_THUMB_STATE : 0);
}

u32 sp_constant_of(const struct sp_displaced *instruction, u32 address, u32 *start)
{
	u32 bits = instruction->is_thumb ? ror32(instruction->original, 16) : instruction->original;
	struct effect effect;

	decode(instruction, address, &effect);
	*start = effect.distance;
	/* Of what adr leads to, only the start is known. */
	if (effect.base == NONE && (effect.loads || (effect.target < PC && *start % 4 == 0)))
		return 4;
	*start = round_down(address + (instruction->is_thumb ? 4 : 8), 4);
	if (instruction->size == 4 && (fits(bits, 0x0f3f0e00, 0x0d1f0a00) ||
				       (instruction->is_thumb && fits(bits, 0xff7f0000, 0xe95f0000)))) {
		*start += (bits & BIT(23) ? 4 : -4) * (bits & 0xff);
		return fits(bits, 0x0f000100, 0x0d000000) ? 4 : 8;
	}
	return 0;
}
