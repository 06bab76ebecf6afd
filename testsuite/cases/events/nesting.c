/* Work whose hits a BPF program cannot see, or whose calls never end. Usage: nesting SCENE COUNT */
#include <linux/bpf.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define NAPPERS 40

/* Each runs htab_lru_map_lookup_elem_sys() while the kernel keeps kprobes and samples from BPF. */
static int look_up(int count)
{
	static union bpf_attr map = {
		.map_type = BPF_MAP_TYPE_LRU_HASH,
		.key_size = 8,
		.value_size = 1 << 14,
		.max_entries = 8,
	};
	static char key[8], value[1 << 14];
	static union bpf_attr element;
	int failed;

	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	element.map_fd = syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));
	element.key = (uintptr_t)key;
	element.value = (uintptr_t)value;
	failed = syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &element, sizeof(element));
	while (count-- && !failed)
		failed = syscall(SYS_bpf, BPF_MAP_LOOKUP_ELEM, &element, sizeof(element));
	return failed;
}

static void *nothing(void *unused)
{
	return unused;
}

static pthread_barrier_t have_napped;

/* The kernel may put each system call's stack at a random offset. */
static void *nap(void *unused)
{
	for (int i = 0; i < 60; i++)
		usleep(1);
	pthread_barrier_wait(&have_napped);
	pause();
	return unused;
}

static void *sleep_long(void *unused)
{
	sleep(1000);
	return unused;
}

static void have_many_nap(void)
{
	pthread_t thread;

	pthread_barrier_init(&have_napped, NULL, NAPPERS + 1);
	pthread_create(&thread, NULL, sleep_long, NULL);
	poll(NULL, 0, 300);
	for (int i = 0; i < NAPPERS; i++)
		pthread_create(&thread, NULL, nap, NULL);
	pthread_barrier_wait(&have_napped);
	poll(NULL, 0, 3000);
}

int main(int argc, char **argv)
{
	int count = argc > 2 ? atoi(argv[2]) : 0;
	struct statfs about;
	pthread_t thread;

	if (!strcmp(argv[1], "lookups"))
		return look_up(count);
	if (!strcmp(argv[1], "threads")) {
		while (count--)
			if (pthread_create(&thread, NULL, nothing, NULL) || pthread_join(thread, NULL))
				return 1;
		return 0;
	}
	if (!strcmp(argv[1], "naps"))
		have_many_nap();
	while (count--)
		statfs("/", &about);
	return 0;
}
