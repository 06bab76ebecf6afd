/* A new child has touched none of its pages, and most ARM processors fault on such a one. */
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
	long page = sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *across = pages + page - 4, *last = pages + 2 * page - 4, *forbidden = pages + 2 * page;

	strcpy(across, "two pages");
	memcpy(last, "edge", 4);
	strcpy(forbidden, "secret");
	mprotect(forbidden, page, PROT_NONE);
	munmap(pages + 3 * page, page);
	if (!fork()) {
		STAP_PROBE4(idle, child, across, last, forbidden, pages + 3 * page);
		_exit(0);
	}
	wait(NULL);
	return 0;
}
