/*
 * i386 makes its socket calls through one, socketcall(WHICH, ARGUMENTS). Each is dispatched under a
 * number of its own, which no real call has.
 */
#ifndef SP_SOCKETCALL_H
#define SP_SOCKETCALL_H

#define SP_SOCKETCALL 102
#define SP_FIRST_PACKED 1024

#define sp_is_socket_call(which) ((which) >= 1 && (which) <= 20)
/* From socket, which is 1, to sendmmsg. */
#define sp_socket_argument_count(which) ("033323334446625533454"[which] - '0')

#endif
