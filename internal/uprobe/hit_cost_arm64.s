#include "textflag.h"

// func stepped()
TEXT ·stepped(SB), NOSPLIT|NOFRAME, $0-0
	ADD $1, R0
	RET

// func emulated()
TEXT ·emulated(SB), NOSPLIT|NOFRAME, $0-0
	RET

// func calibrationSites() (emulatedAt, steppedAt uintptr)
TEXT ·calibrationSites(SB), NOSPLIT, $0-16
	MOVD $·emulated(SB), R0
	MOVD R0, emulatedAt+0(FP)
	MOVD $·stepped(SB), R0
	MOVD R0, steppedAt+8(FP)
	RET
