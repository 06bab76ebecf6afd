/*
 * How an array without a stated size grows. The kernel cannot resize a hash, so the runner adds
 * further ones, the extensions, to an map of maps. An element goes to the first that has room, and
 * stays there. All are preallocated: one that is not still takes 16 bytes at once for each element
 * that it might ever have, is unsafe in a probe before Linux 6.1, and fails in a burst of insertions.
 *
 * Half of an array's first capacity is an extension already. So handlers need not count the elements
 * of the first map, and an insertion that does not fit there warns the runner in good time.
 *
 *   sp_growth_requests   a ring buffer, whose records only wake the runner's thread
 */
#ifndef SP_BPF_GROWTH_PROTOCOL_H
#define SP_BPF_GROWTH_PROTOCOL_H

/* For one hash, with its first map. That is number 0, whose entry in the map of maps is unused. */
#define SP_MOST_MAPS 16
#define SP_EXTENSION_ENTRY(half, number) ((half) * SP_MOST_MAPS + (number))

/* Each hash that may grow has these among the words. An array with halves has two hashes. */
enum sp_growth_word {
	SP_GROWTH_HAS_SPILLED,	/* until then, no extension needs to be searched */
	SP_GROWTH_WAITS_LEFT,	/* so that a stopped runner does not slow the machine for long */
	/*
	 * Insertions into the last extension count down. From 0 on they ask for another, and below the
	 * second word they also wait a little. Odd extensions have a pair of their own, so that the
	 * runner can set the next one's before handlers see it.
	 */
	SP_GROWTH_COUNTDOWN,
	SP_GROWTH_WAIT_BELOW,
	SP_GROWTH_ODD_COUNTDOWN,
	SP_GROWTH_ODD_WAIT_BELOW,
	SP_GROWTH_WORDS,
};

#define SP_OF_EXTENSION(word, number) ((word) + 2 * ((number) & 1))

#endif
