/*
 * A flight recorder's newest output. It is a mapped file, in a directory that only its owner can
 * enter, so it outlasts the recorder however that ends, and no reader can hold the recorder up.
 * The recorder locks the file for as long as it lives.
 */
#ifndef RUNNER_FLIGHT_RING_H
#define RUNNER_FLIGHT_RING_H

#include "core/types.h"

#define FLIGHT_PREFIX "stapy_"
#define FLIGHT_MAGIC 0x31524653
#define STILL_RUNNING (-1)

/* The positions only grow, and wrap around. */
struct flight_ring {
	u32 magic;
	u32 capacity;	/* a power of two */
	u32 claimed;	/* up to here, bytes may be in the writing */
	u32 written;
	u32 has_wrapped;
	s32 status;
	char data[];
};

/* Empty unless this process has made one. */
extern char flight_name[32];
extern struct flight_ring *flight_ring;

/* Makes it if need be, and dies unless it is ours alone. */
int open_flight_directory(void);

/* 0 is for the default size. */
void create_flight_ring(long megabytes);
void add_to_flight_ring(const char *bytes, u32 size);
void end_flight_ring(int status);

#endif
