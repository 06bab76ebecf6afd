/* See module/arch/arch.h. */
#include "module/arch/arm32_programs.h"

#define SP_KERNEL_MACHINE SP_MACHINE_ARM
#define sp_user_machine() SP_MACHINE_ARM
#define SP_RETURN_ADDRESS_SIZE 0
#define SP_MODE_BITS 1ULL

#define sp_entry_return_address(registers) ((registers)->ARM_lr)
#define sp_entry_frame_pointer(registers) frame_pointer(registers)
#define sp_entry_first_argument(registers) ((registers)->ARM_r0)
#define sp_call_place(sp, fp) (sp)
#define sp_unsigned_address(address) (address)

#define sp_take_user_registers(frame, registers) sp_take_arm32_registers(frame, (registers)->uregs)
#define sp_take_user_frame sp_take_arm32_frame

#if __LINUX_ARM_ARCH__ >= 7
#define sp_yield_processor() asm volatile("yield")
#else
#define sp_yield_processor() cpu_relax()
#endif

#define sp_goroutine(registers) ((registers)->ARM_r10)
#define SP_POPPED_REGISTERS 16
#define sp_is_arm32_process() true
#define sp_complete_arm32_registers(registers) do { } while (0)
#define sp_set_user_stack_pointer(registers, value) ((registers)->ARM_sp = (value))
#define sp_user_return_address sp_entry_return_address
#define sp_kept_registers(registers) sp_digest(&(registers)->ARM_r4, 8)
#define sp_has_just_returned(r, address, has_unwound) sp_has_arm32_returned((r)->uregs, address, has_unwound)
