// Functions in shapes that compilers emit only when they feel like it.

#define FUNCTION(name, body) \
	__asm__(".text\n.globl " #name "\n.type " #name ",%function\n" #name ":\n.cfi_startproc\n" body ".cfi_endproc\n.size " #name ",.-" #name "\n");

#ifdef __x86_64__
// Sleeps if its argument is odd, by a conditional tail call.
FUNCTION(tail_conditional, "endbr64\n test $1,%edi\n jne odd_sleeper\n ret\n")
// Jumps back to its first instruction as often as its argument says.
FUNCTION(loops_at_entry, "sub $1,%edi\n jg loops_at_entry\n ret\n")
// The table's bytes decode as two rets.
FUNCTION(keeps_data, "movzwl 1f(%rip),%eax\n ret\n 1: .byte 0xc3,0xc3\n")
FUNCTION(runs_on, "xor %eax,%eax\n")
FUNCTION(undecodable, "ret\n .byte 0x06\n")
#else
FUNCTION(tail_conditional, "hint 34\n tbnz w0,0,odd_sleeper\n ret\n")
FUNCTION(loops_at_entry, "sub w0,w0,1\n cbnz w0,loops_at_entry\n ret\n")
FUNCTION(keeps_data, "ldr w0,1f\n ret\n 1: .word 0xd65f03c0\n")
FUNCTION(runs_on, "mov w0,0\n")
FUNCTION(undecodable, "ret\n .byte 0x06\n")
#endif

static int chosen(void) { return 1; }
static int (*choose(void))(void) { return chosen; }
int dispatched(void) __attribute__((ifunc("choose")));
