/* See module/arch.h. */
#define SP_KERNEL_MACHINE SP_MACHINE_X86_64
#define SP_RETURN_ADDRESS_SIZE sizeof(long)
#define SP_MODE_BITS 0ULL

#define sp_entry_return_address(registers) (*(unsigned long *)kernel_stack_pointer(registers))
#define sp_entry_frame_pointer(registers) ((registers)->bp)
#define sp_entry_first_argument(registers) ((registers)->di)
#define sp_call_place(sp, fp) (sp)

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
