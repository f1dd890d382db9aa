package bpf

import _ "embed"

// The compiled programs, under the names by which their bindings load them.
var (
	//go:embed sampler_arm64_bpfel.o
	_SamplerBytes []byte
	//go:embed timer_arm64_bpfel.o
	_TimerBytes []byte
	//go:embed requests_arm64_bpfel.o
	_RequestsBytes []byte
)
