/* See module/arch.h. */
#include "module/arch/arm32_programs.h"

#define SP_KERNEL_MACHINE SP_MACHINE_ARM
#define SP_RETURN_ADDRESS_SIZE 0
#define SP_MODE_BITS 1ULL

#define sp_entry_return_address(registers) ((registers)->ARM_lr)
#define sp_entry_frame_pointer(registers) frame_pointer(registers)
#define sp_entry_first_argument(registers) ((registers)->ARM_r0)
#define sp_call_place(sp, fp) (sp)

#define sp_take_user_registers(frame, registers) sp_take_arm32_registers(frame, (registers)->uregs)
#define sp_take_user_frame sp_take_arm32_frame
