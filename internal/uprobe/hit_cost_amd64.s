#include "textflag.h"

// func stepped()
TEXT ·stepped(SB), NOSPLIT|NOFRAME, $0-0
	RET

// func emulated()
TEXT ·emulated(SB), NOSPLIT|NOFRAME, $0-0
	BYTE $0x90 // nop
	RET

// func calibrationSites() (emulatedAt, steppedAt uintptr)
TEXT ·calibrationSites(SB), NOSPLIT, $0-16
	LEAQ ·emulated(SB), AX
	MOVQ AX, emulatedAt+0(FP)
	LEAQ ·stepped(SB), AX
	MOVQ AX, steppedAt+8(FP)
	RET
