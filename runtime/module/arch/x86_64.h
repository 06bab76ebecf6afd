/* See module/arch/arch.h. */
#include <linux/sizes.h>

#define SP_KERNEL_MACHINE SP_MACHINE_X86_64
#define sp_user_machine() SP_MACHINE_X86_64
#define SP_RETURN_ADDRESS_SIZE sizeof(long)
#define SP_MODE_BITS 0ULL

#define sp_entry_return_address(registers) (*(unsigned long *)kernel_stack_pointer(registers))
#define sp_entry_frame_pointer(registers) ((registers)->bp)
#define sp_entry_first_argument(registers) ((registers)->di)
#define sp_call_place(sp, fp) (sp)
#define sp_unsigned_address(address) (address)

static inline void sp_take_user_registers(struct sp_unwinder *frame, const struct pt_regs *r)
{
	const u64 values[] = {
		r->ax, r->dx, r->cx, r->bx, r->si, r->di, r->bp, r->sp,
		r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15,
	};

	memcpy(frame->registers, values, sizeof(values));
	frame->known = 0xffff;
}

static inline void sp_take_user_frame(struct sp_unwinder *frame, const struct sp_user_origin *origin)
{
	sp_know_only_frame(frame, origin, 7, 6);
}

#define sp_yield_processor() cpu_relax()

#define sp_goroutine(registers) ((registers)->r14)
#define SP_POPPED_REGISTERS 0
#define sp_set_user_stack_pointer(registers, value) ((registers)->sp = (value))
#define sp_user_return_address(registers) sp_user_word((registers)->sp)
/* From r15 to rbx. */
#define sp_kept_registers(registers) sp_digest((const unsigned long *)(registers), 6)

/* glibc's longjmp leaves the stack as it was, and in rdx the address after the call of setjmp. */
static inline bool sp_has_just_returned(const struct pt_regs *r, unsigned long address,
					sp_unused bool has_unwound)
{
	u64 call = abs((long)(r->dx - address)) < SZ_64K && r->dx != address ? sp_user_word(r->dx - 6) : 0;

	return sp_may_be_same_return(sp_user_word(r->sp - sizeof(long)), address) &&
	       (u8)(call >> 8) != 0xe8 && (u16)call != 0x15ff;
}
