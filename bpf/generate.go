// Package bpf holds the programs that run in the kernel, their generated
// bindings, and the checks of what the kernel allows. The compiled objects are
// committed, so only `make generate` needs clang.
package bpf

//go:generate go tool bpf2go -target amd64,arm64 -type record -type sample -type stack_copy -type cause -type saved_regs -type thread_slot -type off_cpu_interval -type sample_flags Sampler sampler.c -- -Wall -Werror
//go:generate go tool bpf2go -target amd64,arm64 -type action -type pseudo_callee -type error_value -type callee_time -type capture -type fetch -type site_flag -type condition -type operand -type range Timer timer.c -- -Wall -Werror
//go:generate go tool bpf2go -target amd64,arm64 -type role -type flag -type panic -type condition Requests requests.c -- -Wall -Werror
//go:generate ./share-bindings sampler timer requests
