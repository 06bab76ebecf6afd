/* Usage: requests PORT COUNT. Asks a web server on this machine for a page, once it listens. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static const char request[] = "GET /hello/load HTTP/1.0\r\n\r\n";
	struct sockaddr_in server = { AF_INET, htons(atoi(argv[1])), { htonl(INADDR_LOOPBACK) } };
	char answer[512];

	for (int left = atoi(argv[2]), refusals = 0; left && refusals < 3000;) {
		int connection = socket(AF_INET, SOCK_STREAM, 0);

		if (connect(connection, (void *)&server, sizeof(server))) {
			refusals++;
			usleep(20000);
		} else if (write(connection, request, strlen(request)) > 0) {
			while (read(connection, answer, sizeof(answer)) > 0)
				;
			left--;
		}
		close(connection);
	}
	return 0;
}
