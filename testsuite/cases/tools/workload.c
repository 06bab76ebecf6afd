/* Causes a known number of the events that examples/tools watch. Usage: workload SCENE [bystander] */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(call) ({ long result = (long)(call); if (result == -1) fail(#call); result; })
#define REPEAT(times) for (int lap = 0; lap < (times); lap++)

static char buffer[65536] __attribute__((aligned(65536)));
static const char *role = "actor";
static void *volatile kept;

static void fail(const char *call)
{
	perror(call);
	exit(1);
}

/* What comes between these two is all that has the role's name. */
static void begin(void)
{
	prctl(PR_SET_NAME, role);
}

static void end(void)
{
	prctl(PR_SET_NAME, "done");
}

/* The text, on a page that this process has not touched. */
static char *untouched(const char *text)
{
	int file = CHECK(memfd_create("text", MFD_CLOEXEC));

	CHECK(write(file, text, strlen(text) + 1));
	return (char *)CHECK(mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0));
}

static void opens(void)
{
	char *name = untouched("/proc/version");

	for (int descriptor = 3; descriptor < 10; descriptor++)
		close(descriptor);
	begin();
	CHECK(open(name, O_RDONLY));
	open("/no\nsuch", O_RDONLY);
	CHECK(creat("/tmp/created", 0600));
}

static void execs(void)
{
	size_t longest = 32 * getpagesize() - 1;
	char *huge = memset(calloc(longest + 1, 1), 'x', longest);

	if (!fork()) {
		execl(untouched("/none"), "none", NULL);
		execl("/bin/true", "true", role, "a\tb", NULL);
	}
	CHECK(wait(NULL));
	if (!fork())
		execl("/bin/true", "true", huge, "more", NULL);
	CHECK(wait(NULL));
}

static void *wait_forever(void *unused)
{
	pause();
	return unused;
}

static void exits(void)
{
	pthread_t thread;

	begin();
	if (!fork()) {
		REPEAT(4)
			pthread_create(&thread, NULL, wait_forever, NULL);
		usleep(50000);
		_exit(3);
	}
	CHECK(wait(NULL));
	if (!fork())
		raise(SIGKILL);
	CHECK(wait(NULL));
}

static void forks(void)
{
	REPEAT(200) {
		if (!fork())
			_exit(usleep(100));
		CHECK(wait(NULL));
	}
}

static void signals(void)
{
	sigset_t set;
	int number;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigaddset(&set, SIGALRM);
	CHECK(sigprocmask(SIG_BLOCK, &set, NULL));
	begin();
	REPEAT(2)
		CHECK(kill(getpid(), SIGUSR1));
	raise(SIGWINCH);
	ualarm(1000, 0);
	REPEAT(2)
		sigwait(&set, &number);
}

static void calls(void)
{
	begin();
	REPEAT(100)
		getppid();
	REPEAT(7)
		chdir("/none");
	REPEAT(5)
		close(-1);
}

/* More names than a small array has room for. */
static void names(void)
{
	REPEAT(50) {
		sprintf(buffer, "name%d", lap);
		prctl(PR_SET_NAME, buffer);
	}
}

__attribute__((noipa)) static int nap(void)
{
	return usleep(40000) + 1;
}

static void naps(void)
{
	begin();
	REPEAT(3)
		nap();
}

static void reads(void)
{
	int zeros = CHECK(open("/dev/zero", O_RDONLY));

	begin();
	REPEAT(5)
		CHECK(read(zeros, buffer, 100));
	REPEAT(2)
		CHECK(pread(zeros, buffer, 4096, 0));
	CHECK(readv(zeros, &(struct iovec){ buffer, 1 }, 1));
	read(-1, buffer, 1);
}

static void disks(void)
{
	int fast = CHECK(open("/dev/sda", O_RDWR | O_DIRECT));
	int slow = CHECK(open("/dev/vda", O_RDWR | O_DIRECT));

	REPEAT(3)
		CHECK(pwrite(fast, buffer, 4096, 0));
	REPEAT(5)
		CHECK(pread(slow, buffer, 4096, 0));
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A child is ready for 200 ms while its parent, which outranks it, holds their only CPU. */
static void contention(void)
{
	struct sched_param priority = { 1 };
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(0, &set);
	CHECK(sched_setaffinity(0, sizeof(set), &set));
	CHECK(sched_setscheduler(0, SCHED_FIFO, &priority));
	if (!fork())
		_exit(0);
	for (long start = now_ms(); now_ms() - start <= 200;)
		;
	CHECK(wait(NULL));
}

static void faults(void)
{
	int disk = CHECK(open("/dev/sda", O_RDONLY)), page = getpagesize();
	volatile char *stored = (char *)CHECK(mmap(NULL, 3 * page, PROT_READ, MAP_SHARED, disk, 0));
	volatile char *fresh = (char *)CHECK(mmap(NULL, 100 * page, PROT_READ | PROT_WRITE,
						  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

	madvise((void *)fresh, 100 * page, MADV_NOHUGEPAGE);
	CHECK(madvise((void *)stored, 3 * page, MADV_RANDOM));
	begin();
	REPEAT(100)
		fresh[lap * page] = 1;
	REPEAT(3)
		fresh[0] = stored[lap * page];
}

static struct sockaddr_in loopback(int port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

/* Over both IPv4 and IPv6. */
static int listen_on(int port, int backlog)
{
	struct sockaddr_in6 any = { AF_INET6, htons(port), 0, IN6ADDR_ANY_INIT, 0 };
	int server = CHECK(socket(AF_INET6, SOCK_STREAM, 0));

	CHECK(setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	CHECK(bind(server, &any, sizeof(any)));
	CHECK(listen(server, backlog));
	return server;
}

static void connections(void)
{
	struct sockaddr_in6 served6 = { AF_INET6, htons(7000), 0, IN6ADDR_LOOPBACK_INIT, 0 };
	struct sockaddr_in served = loopback(7000), closed = loopback(9);
	int server = listen_on(7000, 5);

	begin();
	CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), &served, sizeof(served)));
	CHECK(accept(server, NULL, NULL));
	CHECK(connect(socket(AF_INET6, SOCK_STREAM, 0), &served6, sizeof(served6)));
	CHECK(accept(server, NULL, NULL));
	connect(socket(AF_INET, SOCK_STREAM, 0), &closed, sizeof(closed));
}

/* The listener's queue is full, so it drops the second client's SYN. */
static void retransmission(void)
{
	struct sockaddr_in served = loopback(7001);
	int server = listen_on(7001, 0);

	CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), &served, sizeof(served)));
	if (!fork()) {
		usleep(500000);
		CHECK(accept(server, NULL, NULL));
		_exit(0);
	}
	CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), &served, sizeof(served)));
	CHECK(wait(NULL));
}

/* Six datagrams that nobody listens for. Each is answered with an ICMP error that quotes it. */
static void datagrams(void)
{
	struct sockaddr_in closed = loopback(9);
	int client = CHECK(socket(AF_INET, SOCK_DGRAM, 0));

	REPEAT(6)
		CHECK(sendto(client, buffer, 100, 0, &closed, sizeof(closed)));
}

__attribute__((noipa)) static void make_small(void)
{
	kept = malloc(24);
}

__attribute__((noipa)) static void make_table(void)
{
	kept = calloc(10, 100);
	kept = realloc(kept, 5000);
}

static void allocations(void)
{
	REPEAT(10)
		make_small();
	REPEAT(2)
		make_table();
}

static void *volatile lost;

__attribute__((noipa)) static void lose_table(void)
{
	free(lost = malloc(50000));
	lost = realloc(calloc(10, 10), 10000);
}

__attribute__((noipa)) static void lose_aligned(void)
{
	void *block;

	lost = posix_memalign(&block, 64, 10000) ? NULL : block;
}

static void leaks(void)
{
	/* An unrolled loop would give each call a stack of its own. */
	for (volatile int lap = 0; lap < 7; lap++)
		lose_table();
	for (volatile int lap = 0; lap < 3; lap++)
		lose_aligned();
}

__attribute__((noipa)) static void store_at(int *address)
{
	*address = 1;
}

static void crash(void)
{
	if (!fork())
		store_at((int *)16);
	wait(NULL);
}

static void marks(void)
{
	REPEAT(9)
		STAP_PROBE1(workload, lap, lap);
	STAP_PROBE(workload, finish);
}

/* If a bystander is waiting, it plays the scene first, outside this process's descendants. */
static void let_bystander_play(void)
{
	int cue = open("/tmp/cue", O_WRONLY | O_CLOEXEC);

	if (cue < 0)
		return;
	close(cue);
	close(CHECK(open("/tmp/played", O_RDONLY)));
}

int main(int argc, char **argv)
{
#define SCENE(name) { #name, name }
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		SCENE(opens), SCENE(execs), SCENE(exits), SCENE(signals), SCENE(calls), SCENE(names),
		SCENE(naps), SCENE(reads), SCENE(disks), SCENE(contention), SCENE(faults),
		SCENE(connections), SCENE(retransmission), SCENE(datagrams), SCENE(allocations),
		SCENE(marks), SCENE(forks), SCENE(leaks), SCENE(crash),
	};

	if (argc > 2)
		role = argv[2];
	else
		let_bystander_play();
	for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++)
		if (!strcmp(argv[1], scenes[i].name))
			scenes[i].play();
	end();
	return 0;
}
