#include "textflag.h"

// func assembly()
TEXT ·assembly(SB), 0, $8-0
	CALL ·fromAssembly(SB)
	RET
