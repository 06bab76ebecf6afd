/* SplitMix64, stirred with the clock. It takes no lock, so racing CPUs may share a step. */
#include "core/platform.h"
#include "core/system.h"

s64 sp_random(sp_unused struct sp_context *c)
{
	static u64 state;
	u64 bits = (state += 0x9e3779b97f4a7c15ULL) ^ sp_platform_now_ns();

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
	return bits ^ bits >> 31;
}
