/* The exact sample variance, (n * sum(x^2) - sum(x)^2) / (n * (n - 1)), in 256-bit integers. */
#include "core/aggregate.h"

#define HIGHEST 0x7fffffffffffffffLL

static void widen(struct sp_wide *wide, s64 value)
{
	for (int i = 0; i < SP_WIDE_LIMBS; i++)
		wide->limbs[i] = value >> (i < 2 ? 32 * i : 63);
}

static void add(struct sp_wide *total, const struct sp_wide *term)
{
	u64 carry = 0;

	for (int i = 0; i < SP_WIDE_LIMBS; i++, carry >>= 32) {
		carry += (u64)total->limbs[i] + term->limbs[i];
		total->limbs[i] = carry;
	}
}

static void add_product(struct sp_wide *total, const struct sp_wide *a, const struct sp_wide *b)
{
	for (int i = 0; i < SP_WIDE_LIMBS; i++) {
		u64 carry = 0;

		for (int j = 0; a->limbs[i] && i + j < SP_WIDE_LIMBS; j++, carry >>= 32) {
			carry += (u64)a->limbs[i] * b->limbs[j] + total->limbs[i + j];
			total->limbs[i + j] = carry;
		}
	}
}

static void negate(struct sp_wide *wide)
{
	u64 carry = 1;

	for (int i = 0; i < SP_WIDE_LIMBS; i++, carry >>= 32) {
		carry += (u32)~wide->limbs[i];
		wide->limbs[i] = carry;
	}
}

/* Both are positive, so the remainder never needs more than 64 bits. */
static void divide(struct sp_wide *wide, u64 divisor)
{
	u64 remainder = 0;

	for (int i = SP_WIDE_LIMBS - 1; i >= 0; i--) {
		u32 limb = wide->limbs[i], quotient = 0;

		for (int bit = 31; bit >= 0 && (limb || remainder); bit--) {
			remainder = remainder << 1 | (limb >> bit & 1);
			if (remainder >= divisor) {
				remainder -= divisor;
				quotient |= 1U << bit;
			}
		}
		wide->limbs[i] = quotient;
	}
}

static s64 saturate(const struct sp_wide *wide)
{
	u32 excess = wide->limbs[1] >> 31;

	for (int i = 2; i < SP_WIDE_LIMBS; i++)
		excess |= wide->limbs[i];
	return excess ? HIGHEST : (s64)wide->limbs[1] << 32 | wide->limbs[0];
}

void sp_add_moments(struct sp_aggregate *aggregate, s64 sample)
{
	struct sp_moments *moments = (void *)(aggregate + 1);
	struct sp_wide wide;

	widen(&wide, sample);
	add(&moments->sum, &wide);
	add_product(&moments->squares, &wide, &wide);
}

void sp_merge_moments(struct sp_moments *total, const struct sp_moments *share)
{
	add(&total->sum, &share->sum);
	add(&total->squares, &share->squares);
}

s64 sp_variance(const struct sp_map *map, const struct sp_entry *entry, s64 count)
{
	struct sp_wide spread = { 0 }, factor;
	struct sp_moments all = { 0 };

	if (count < 2)
		return 0;
	for (u32 lane = 0; lane < map->lanes; lane++) {
		const struct sp_aggregate *share = sp_value_at(map, entry, lane);

		sp_merge_moments(&all, (const void *)(share + 1));
	}
	add_product(&spread, &all.sum, &all.sum);
	negate(&spread);
	widen(&factor, count);
	add_product(&spread, &factor, &all.squares);
	divide(&spread, count);
	divide(&spread, count - 1);
	return saturate(&spread);
}
