// Code without call-frame information.
#include <sys/syscall.h>

#pragma GCC visibility push(hidden)
// Both call their argument. Only the first keeps a frame pointer.
void framed(void (*)(void));
void unframed(void (*)(void));
extern char framed_end[];
// restorer returns from a signal handler, as musl and arm64's vDSO do it.
void restorer(void);
#pragma GCC visibility pop

#ifdef __x86_64__
__asm__(".text\n"
	"framed: push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rdi; leave; ret\n"
	"framed_end:\n"
	"unframed: sub $24, %rsp; call *%rdi; add $24, %rsp; ret\n"
	"nop\n"
	"restorer: movq $15, %rax; syscall\n");
#else
__asm__(".text\n"
	"framed: stp x29, x30, [sp, -48]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 48; ret\n"
	"framed_end:\n"
	"unframed: str x30, [sp, -32]!; blr x0; ldr x30, [sp], 32; ret\n"
	"nop\n"
	"restorer: mov x8, 139; svc 0\n");
#endif

// glibc's sigaction would put its own trampoline in place of restorer.
static void install_bare_handler(int number, void (*handler)(int)) {
	const unsigned long sa_restorer_flag = 0x04000000;
	unsigned long action[] = {(unsigned long)handler, sa_restorer_flag, (unsigned long)restorer, 0};
	syscall(SYS_rt_sigaction, number, action, NULL, sizeof(long));
}
