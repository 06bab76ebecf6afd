/* What embedded C is written with, under the names that it has in SystemTap. */
#ifndef SP_EMBEDDED_H
#define SP_EMBEDDED_H

#ifdef __KERNEL__
#include <linux/ctype.h>
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/kernel.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/ptrace.h>
#include <linux/random.h>
#include <linux/sched.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/uaccess.h>
#include <linux/utsname.h>
#include <linux/version.h>
#else
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#endif

#include "core/embedded_calls.h"
#include "core/handler.h"
#include "core/memory/memory.h"

/* The translator leaves room for this in the caller's frame. */
struct sp_legacy_context {
	const char *last_error;
	const char *last_stmt;
	const char *probe_point;
	struct pt_regs *regs, *kregs, *uregs;
	bool user_mode_p;
	bool could_sleep;
	char error_buffer[MAXSTRINGLEN];
};

static inline struct sp_legacy_context *sp_embedded_enter(struct sp_context *c, void *frame)
{
	struct sp_legacy_context *legacy = frame;

	legacy->last_error = NULL;
	legacy->probe_point = c->site->point;
	legacy->user_mode_p = c->in_user_space;
	legacy->regs = c->registers;
	legacy->kregs = c->in_user_space ? NULL : c->registers;
	legacy->uregs = c->in_user_space ? c->registers : NULL;
	/* The C may hold a lock while it prints. */
	legacy->could_sleep = c->may_sleep;
	c->may_sleep = false;
	return legacy;
}

static inline void sp_embedded_leave(struct sp_context *c, struct sp_legacy_context *legacy)
{
	c->may_sleep = legacy->could_sleep;
	if (legacy->last_error && !c->failure)
		sp_error(c, sp_c_string(legacy->last_error));
}

/* Makes a string of whatever the C left in a buffer. */
static inline void sp_adopt(struct sp_buffer *buffer)
{
	buffer->text[MAXSTRINGLEN - 1] = '\0';
	buffer->length = __builtin_strlen(buffer->text);
}

/* Kernels since 6.8 and older C libraries lack these two, which scripts rely on. */
#undef strlcpy
#undef strlcat
#define strlcpy sp_strlcpy
#define strlcat sp_strlcat

#define SP_AS_ARRAY(text) (*(char (*)[MAXSTRINGLEN])(text))

#define STAP_NEXT do { sp_declined = true; goto out; } while (0)
#define STAP_PRINTF(...) sp_embedded_print(sp_current, SP_RECORD_TEXT, __VA_ARGS__)
#define STAP_ERROR(...) do { sp_embedded_error(sp_current, __VA_ARGS__); goto out; } while (0)

#define _stp_printf STAP_PRINTF
#define _stp_print(text) STAP_PRINTF("%s", text)
#define _stp_warn(...) sp_embedded_print(sp_current, SP_RECORD_WARNING, __VA_ARGS__)
#define _stp_error(...) sp_embedded_error(sp_current, __VA_ARGS__)
#define _stp_snprintf sp_embedded_snprintf
#define _stp_exit() sp_request_stop()
#define _stp_target (sp_session.target)

/* Helpers at the top of a script print too, and are handed no context. */
#define sp_current sp_current_context()

#define SP_CHECKED(access) ({		\
	s64 sp_value = access;		\
					\
	if (sp_current->failure)	\
		goto deref_fault;	\
	sp_value;			\
})
#define SP_ADDRESS(pointer) ((s64)(unsigned long)(pointer))
#define SP_READ_AS(pointer, reader) ({							\
	union { s64 raw; __typeof__(*(pointer)) typed; } sp_read =			\
		{ SP_CHECKED(reader(sp_current, SP_ADDRESS(pointer), sizeof(*(pointer)))) };	\
	sp_read.typed;									\
})
#define SP_WRITE(writer, size, address, value) \
	((void)SP_CHECKED((writer(sp_current, SP_ADDRESS(address), size, (s64)(value)), 0)))

#define kread(pointer) SP_READ_AS(pointer, sp_read_kernel)
#define uread(pointer) SP_READ_AS(pointer, sp_read_user)
#define kderef(size, address) SP_CHECKED(sp_read_kernel(sp_current, SP_ADDRESS(address), size))
#define uderef(size, address) SP_CHECKED(sp_read_user(sp_current, SP_ADDRESS(address), size))
#define store_kderef(size, address, value) SP_WRITE(sp_write_kernel, size, address, value)
#define store_uderef(size, address, value) SP_WRITE(sp_write_user, size, address, value)
#define kwrite(pointer, value) store_kderef(sizeof(*(pointer)), pointer, value)
#define uwrite(pointer, value) store_uderef(sizeof(*(pointer)), pointer, value)
#define deref kderef
#define store_deref store_kderef

#define kderef_string(destination, address, size) ({					\
	struct sp_buffer *sp_text = sp_current->message;				\
											\
	SP_CHECKED((sp_kernel_string(sp_current, sp_text, SP_ADDRESS(address), (size) - 1), 0)); \
	sp_strlcpy(destination, sp_text->text, size);					\
	(destination);									\
})
#define deref_string kderef_string

/* Every function already ends with the label that this used to place. */
#define CATCH_DEREF_FAULT() do { } while (0)

#endif
