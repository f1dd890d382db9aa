package bpf

import _ "embed"

// The compiled programs, under the names by which their bindings load them.
var (
	//go:embed sampler_x86_bpfel.o
	_SamplerBytes []byte
	//go:embed timer_x86_bpfel.o
	_TimerBytes []byte
	//go:embed requests_x86_bpfel.o
	_RequestsBytes []byte
)
